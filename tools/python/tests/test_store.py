"""A store as a whole: opening, transactions, tags, maintenance and import."""

import gzip
import pickle
import subprocess
import sys
from datetime import date, timedelta

import pyarrow as pa
import pytest

import bergy


def test_open_options(tmp_path):
    path = tmp_path / "s"
    for option in ("must_exist", "read_only"):
        with pytest.raises(bergy.NotFoundError):
            bergy.open(path, **{option: True})
    assert not path.exists()
    options = {"memory_limit": 32 << 20, "threads": 1, "memory_maps": False, "auto_maintenance": False}
    with bergy.open(path, exclusive=True, **options) as db:
        assert (db.version, db.path) == (0, path)
        table = db.create_table("t", [{"id": 1}])
        with pytest.raises(bergy.BusyError):
            bergy.open(path, exclusive=True, lock_timeout=0.05)
    with pytest.raises(bergy.Error, match="closed"):
        table.count()
    with bergy.open(str(path), read_only=True) as db:
        assert db.table("t").count() == 1
        with pytest.raises(bergy.Error, match=r"read.only"):
            db.table("t").append([{"id": 2}])


def test_tables_and_streams_outlive_the_store_object(tmp_path):
    table = bergy.open(tmp_path).create_table("t", [{"id": 1}])
    reader = pa.RecordBatchReader.from_stream(table.scan())
    del table
    assert reader.read_all().to_pylist() == [{"id": 1}]


def test_create_with_data_is_one_commit(db):
    table = db.create_table("t", [{"id": 1}, {"id": 2}], primary_key=["id"])
    assert (db.version, table.count()) == (1, 2)
    assert db.create_table("t", [{"id": 3}], primary_key=["id"], exist_ok=True).count() == 2
    with pytest.raises(bergy.Error, match="already"):
        db.create_table("t", table.schema)
    with pytest.raises(bergy.ConstraintError):
        db.create_table("u", [{"id": 1}, {"id": 1}], primary_key=["id"])
    assert db.table_names() == ["t"]


def test_drop_rename_and_restore(db, jobs):
    before = db.version
    db.rename_table("jobs", "work", message="clearer")
    assert (db.table_names(), db.history()[0].message, jobs.count()) == (["work"], "clearer", 3)
    renamed = db.version
    db.drop_table("work")
    with pytest.raises(bergy.NotFoundError):
        db.table("work")
    db.restore(renamed, "work")
    assert db.table("work").count() == 3
    db.restore(before)
    assert db.table_names() == ["jobs"]


def test_a_transaction_commits_many_tables_at_once(db, jobs):
    before = db.version
    with db.transaction(message="move") as tx:
        tx.create_table("done", tx.table("jobs").scan(where="id = 1"))
        tx.table("jobs").delete("id = 1")
        assert (tx.base, tx.table("jobs").count(), jobs.count()) == (before, 2, 3)
        assert sorted(tx.table_names()) == ["done", "jobs"]
    assert (jobs.count(), db.table("done").count()) == (2, 1)
    assert {change.table for change in db.history()[0].changes} == {"jobs", "done"}


def test_a_transaction_aborts_on_an_exception_and_on_request(db, jobs):
    def fail(tx):
        tx.table("jobs").delete("true")
        raise KeyError

    with pytest.raises(KeyError), db.transaction() as tx:
        fail(tx)
    with db.transaction() as tx:
        table = tx.table("jobs")
        table.delete("true")
        tx.abort()
    for use in (tx.commit, tx.table_names, lambda: table.append([{"id": 9}])):
        with pytest.raises(bergy.InvalidInputError):
            use()
    assert jobs.count() == 3


def test_a_failed_statement_leaves_the_transaction_as_it_was(db, jobs):
    with db.transaction() as tx:
        tx.table("jobs").delete("id = 1")
        with pytest.raises(bergy.ConstraintError):
            tx.create_table("u", [{"id": 1}, {"id": 1}], primary_key="id")
        with pytest.raises(bergy.InvalidInputError, match="transaction"):
            tx.table("jobs").delete("true", commit_key="k")
    assert (db.table_names(), jobs.count()) == (["jobs"], 2)
    assert [change.table for change in db.history()[0].changes] == ["jobs"]


def test_a_conflict_says_what_broke(db, jobs):
    tx = db.transaction()
    tx.table("jobs").update({"state": "mine"}, where="id = 1")
    other = jobs.update({"state": "theirs"}, where="id = 1")
    with pytest.raises(bergy.ConflictError) as caught:
        tx.commit()
    for conflict in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (conflict.table, conflict.version) == ("jobs", other.version)
        assert conflict.assumption in ("RowsPresent", "ReadUnchanged")
    assert jobs.get(1)["state"] == "theirs"


def test_isolation_and_an_old_base(db, jobs):
    base = db.version
    jobs.delete("id = 2")

    def read_then_write(isolation):
        with db.transaction(isolation, at=base) as tx:
            tx.table("jobs").append([{"id": 10 + tx.table("jobs").count()}])

    with pytest.raises(bergy.ConflictError):
        read_then_write("serializable")
    read_then_write("snapshot")
    assert jobs.get(13)


def test_transact_runs_again_after_a_conflict(db, jobs):
    seen = []

    def bump(tx):
        seen.append(tx.table("jobs").get(1)["tries"])
        tx.table("jobs").update({"tries": seen[-1] + 1}, where="id = 1")
        if len(seen) < 4:
            jobs.update(values_sql={"tries": "tries + 10"}, where="id = 1")
        return seen[-1]

    with pytest.raises(bergy.ConflictError):
        db.transact(bump, retries=1)
    assert db.transact(bump) == 30
    assert (seen, jobs.get(1)["tries"]) == ([0, 10, 20, 30], 31)


def test_a_snapshot_holds_its_version_through_a_vacuum(db, jobs):
    snapshot = db.snapshot()
    jobs.delete("true")
    db.compact()
    db.vacuum(timedelta(0), keep=0)
    assert (snapshot.table_names(), snapshot.table("jobs").count("id > 0")) == (["jobs"], 3)
    with pytest.raises(bergy.InvalidInputError):
        snapshot.table("jobs").delete("true")
    version = snapshot.version
    del snapshot
    with pytest.raises(bergy.ExpiredError):
        db.snapshot(version)


def test_tags_and_config(db, jobs):
    assert db.tag("a") == db.version
    with pytest.raises(bergy.Error):
        db.tag("a", at=1)
    assert db.tag("a", at=1, replace=True) == 1
    assert db.tags() == {"a": 1}
    db.delete_tag("a")
    assert db.tags() == {}
    db.set_config("retention.commits", 5)
    assert db.config()["retention.commits"] == "5"


def test_compact_vacuum_and_backup(db, jobs, tmp_path):
    jobs.append([{"id": 4}])
    assert jobs.compact() == bergy.Compacted(2, 1)
    assert len(jobs.history(maintenance=True)) > len(jobs.history())
    assert db.vacuum().versions_expired == 0
    planned = db.vacuum("0s", keep=0, dry_run=True)
    assert db.vacuum("0s", keep=0).versions_expired == planned.versions_expired > 0
    assert db.backup(tmp_path / "copy") == db.version
    with bergy.open(tmp_path / "copy", must_exist=True) as copy:
        assert copy.table("jobs").scan().to_arrow() == jobs.scan().to_arrow()


def test_damage_is_named_and_the_rest_is_rescued(tmp_path):
    with bergy.open(tmp_path / "s") as db:
        db.create_table("hit", {"id": range(1000)}).compact()
        (file,) = (tmp_path / "s" / "data").iterdir()
        db.create_table("spared", [{"id": 1}])
        assert db.verify()
    file.write_bytes(bytes(file.stat().st_size))
    with bergy.open(tmp_path / "s") as db:
        verified = db.verify()
        assert not verified
        assert [(d.file.name, d.tables[0].name) for d in verified.damage] == [(file.name, "hit")]
        with pytest.raises(bergy.CorruptError) as caught:
            db.table("hit").scan().to_arrow()
        assert caught.value.file.name == file.name
    rescued = bergy.rescue(tmp_path / "s", tmp_path / "saved")
    assert set(rescued.tables) == {bergy.RescuedTable("hit", 0, 1000), bergy.RescuedTable("spared", 1, 0)}


def test_import_file(db, tmp_path):
    (tmp_path / "a.csv").write_text("id,zip\n1,00810\n2,10115\n")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"id,zip\n3,20095\n"))
    files = [tmp_path / "a.csv", str(tmp_path / "b.csv.gz")]
    preview = db.import_file("t", files, dry_run=True)
    assert (preview.rows, preview.columns["zip"], preview.first_rows[0]["zip"]) == (3, "string", "00810")
    assert db.version == 0
    assert db.import_file("t", files, primary_key="id", message="first").rows_added == 3

    (tmp_path / "c.txt").write_text("title\nid;zip;day\n2;-;05.01.2026\nend\n")
    help = {"format": "csv", "delimiter": ";", "skip_rows": 1, "null": "-", "date_format": "%d.%m.%Y"}
    help["drop_line"] = 4
    db.import_file("t", tmp_path / "c.txt", mode="upsert", merge_schema=True, type={"day": "date"}, **help)
    assert db.table("t").get(2) == {"id": 2, "zip": None, "day": date(2026, 1, 5)}


def test_import_warnings_and_errors(db, tmp_path):
    (tmp_path / "a.csv").write_text("day\n03/04/2026\n")
    with pytest.warns(bergy.ImportGuessWarning):
        db.import_file("t", tmp_path / "a.csv")
    with pytest.raises(bergy.NotFoundError):
        db.import_file("t", tmp_path / "missing.csv")
    with pytest.raises(bergy.InvalidInputError, match="merge"):
        db.import_file("t", tmp_path / "a.csv", mode="merge")
    with pytest.raises(TypeError, match="delimeter"):
        db.import_file("t", tmp_path / "a.csv", delimeter=";")
    assert db.version == 1


def test_sizes_and_spans_can_be_text(tmp_path):
    with bergy.open(tmp_path / "s", memory_limit="32MiB", lock_timeout="30s") as db:
        assert db.wait_for_commit(after=0, timeout="1ms") is None
    for option, problem in [
        ({"memory_limit": "1KiB"}, "1024 bytes"),
        ({"memory_limit": "much"}, "32MiB"),
        ({"lock_timeout": "soon"}, "span of time"),
    ]:
        with pytest.raises(bergy.InvalidInputError, match=problem):
            bergy.open(tmp_path / "s", **option)
    with pytest.raises(TypeError, match="lock_timeout"):
        bergy.open(tmp_path / "s", lock_timeout=[30])


def test_a_dropped_table_says_how_to_get_it_back(db, jobs):
    before = db.version
    db.drop_table("jobs")
    with pytest.raises(bergy.NotFoundError, match=f"restore it to version {before}$"):
        db.table("jobs")
    db.vacuum(older_than="0", keep=0)
    with pytest.raises(bergy.NotFoundError, match="There are no tables"):
        db.table("jobs")


@pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")
def test_a_network_file_system_draws_a_warning(tmp_path, monkeypatch, run_python):
    everything_is_nfs = """
        #include <sys/vfs.h>
        int statfs64(const char *path, struct statfs64 *found) {
            *found = (struct statfs64){.f_type = 0x6969};
            return 0;
        }
    """
    library = tmp_path / "nfs.so"
    build = ["cc", "-shared", "-fPIC", "-D_LARGEFILE64_SOURCE", "-o", library, "-xc", "-"]
    subprocess.run(build, input=everything_is_nfs, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    script = """
        import warnings, bergy
        with warnings.catch_warnings(record=True) as caught:
            bergy.open("s")
        print([(warning.category.__name__, "(NFS)" in str(warning.message)) for warning in caught])
    """
    assert run_python(script) == "[('RuntimeWarning', True)]"
