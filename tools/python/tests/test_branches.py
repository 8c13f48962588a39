"""Branches, diffs, merges, reverts and clones."""

import os

import pytest
from pyiceberg.table import StaticTable

import bergy


def states(table):
    return {row["id"]: row["state"] for row in table.scan().to_pylist()}


def test_a_branch_is_a_store_whose_commits_main_does_not_show(db, jobs):
    version = db.version
    with db.create_branch("fix", message="why") as fix:
        fix["jobs"].update({"state": "done"}, where="id = 1")
        fix.create_table("notes", [{"text": "a"}])
    assert (fix.branch_name, db.branch_name) == ("fix", None)
    assert [entry.message for entry in fix.history()] == [None, None, "why"]
    assert db.branches() == {"fix": bergy.BranchInfo(fork=version, version=fix.version)}
    assert (db.version, db.history()[0].version, db.table_names()) == (version, version, ["jobs"])
    assert db.wait_for_commit(version, timeout=0.01) is None
    assert fix.wait_for_commit(version, timeout=0.01) == fix.version
    assert fix.duckdb().sql("SELECT state FROM jobs WHERE id = 1").fetchall() == [("done",)]

    merge = db.merge_branch("fix", message="checked", commit_key="once")
    assert (merge.version, merge.rows_added, merge.rows_deleted, merge.conflicts) == (db.version, 2, 1, [])
    assert states(jobs) == {1: "done", 2: "new", 3: "new"}
    assert db.merge_branch("fix", commit_key="once").repeated
    with pytest.raises(bergy.NotFoundError, match="merged or dropped"):
        fix["jobs"].append([{"id": 9}])


def test_a_dry_run_lists_the_conflicts_and_a_side_wins(db, jobs):
    db.create_branch("fix")["jobs"].update({"state": "theirs"}, where="id <= 2")
    jobs.update({"state": "ours"}, where="id = 1")
    with pytest.raises(bergy.ConflictError, match="id = 1"):
        db.merge_branch("fix")
    with pytest.raises(bergy.InvalidInputError, match="on_conflict"):
        db.merge_branch("fix", on_conflict="ours")
    (conflict,) = db.merge_branch("fix", dry_run=True).conflicts
    assert (conflict.table, conflict.count) == ("jobs", 1)
    listed = [(row["_side"], row["state"]) for row in conflict.rows.to_pylist()]
    assert listed == [("base", "new"), ("main", "ours"), ("branch", "theirs")]
    db.merge_branch("fix", on_conflict="main")
    assert states(jobs) == {1: "ours", 2: "theirs", 3: "new"}


def test_a_diff_compares_nested_values_and_pairs_updates(db):
    columns = {"id": "long", "tags": "list<string>", "at": "struct<x: double>", "extra": "map<string, long>"}
    rows = [{"id": id, "tags": ["a"], "at": {"x": float("nan")}, "extra": {"k": id}} for id in range(5)]
    table = db.create_table("t", columns, primary_key="id")
    start = table.append(rows).version
    rows[3] = {**rows[3], "extra": {"k": 0}}
    table.overwrite(reversed(rows))
    changes = [(row["id"], row["_change_type"]) for row in table.diff(start).to_pylist()]
    assert changes == [(3, "update_preimage"), (3, "update_postimage")]


def test_a_merge_a_revert_and_a_clone_are_statements_of_a_transaction(db, jobs):
    deleted = jobs.delete("id = 3")
    db.create_branch("fix")["jobs"].append([{"id": 4, "state": "new"}])
    with db.transaction() as tx:
        tx.merge_branch("fix")
        tx.revert(deleted.version)
        tx["jobs"].clone("copy").delete("id = 1")
        assert sorted(row["id"] for row in tx["jobs"].diff(tx.base).to_pylist()) == [3, 4]
        assert list(db.branches()) == ["fix"]
    assert (sorted(states(jobs)), sorted(states(db["copy"])), db.branches()) == ([1, 2, 3, 4], [2, 3, 4], {})
    assert jobs.clone("old", at=deleted.version).count() == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_stays_on_the_branch(run_python):
    script = """
        import os, bergy
        db = bergy.open("store")
        db.create_table("t", [{"id": 1}])
        table = db.create_branch("fix")["t"]
        if os.fork() == 0:
            table.append([{"id": 2}])
            os._exit(0)
        os.wait()
        print(db["t"].count(), table.count())
    """
    assert run_python(script) == "1 2"


def test_the_labels_of_a_clone_or_a_branch_stay_with_that_commit(db, jobs):
    for _ in range(2):
        copy = jobs.clone("copy", message="cloned", commit_key="clone")
        fix = db.create_branch("fix", message="branched", commit_key="branch")
    for table in (copy, fix["jobs"]):
        assert not table.append([{"id": 4}]).repeated
        assert (table.history()[0].message, table.history()[0].commit_key) == (None, None)
    assert [entry.message for entry in db.history(2)] == [None, "cloned"]
    assert db.revert(db.version, message="undo", commit_key="revert").rows_deleted == 1
    assert db.revert(db.version, commit_key="revert").repeated


def test_a_branch_imports_logs_and_exports(db, jobs, tmp_path):
    fix = db.create_branch("fix")
    uplink, own = jobs.cursor("uplink"), fix["jobs"].cursor("uplink")
    (tmp_path / "more.csv").write_text("id,state\n4,imported\n")
    fix.import_file("jobs", tmp_path / "more.csv")
    with fix["jobs"].appender() as out:
        out.push({"id": 5, "state": "logged"})
    assert (own.changes().to_arrow()["id"].to_pylist(), uplink.changes().to_pylist()) == ([4, 5], [])
    metadata = fix["jobs"].export_iceberg(tmp_path / "export", update=True)
    assert len(StaticTable.from_metadata(metadata).scan().to_arrow()) == 5
    db.merge_branch("fix")
    assert sorted(uplink.changes().to_arrow()["id"].to_pylist()) == [4, 5]


def test_a_branch_restores_its_own_versions(db, jobs):
    fix = db.create_branch("fix")
    start = fix.version
    fix["jobs"].delete("true")
    fix["jobs"].restore(start)
    jobs.update({"state": "done"}, where="id = 1")
    db.merge_branch("fix")
    assert states(jobs) == {1: "done", 2: "new", 3: "new"}


def test_a_tag_names_a_branchs_own_version(db, jobs):
    fix = db.create_branch("fix")
    deleted = fix["jobs"].delete("id = 1")
    assert fix.tag("checked") == deleted.version
    fix["jobs"].delete("true")
    db.vacuum("0s", keep=0)
    assert (fix["jobs"].count(at="checked"), jobs.count(at="checked")) == (2, 3)


def test_dropping_a_branch_frees_what_only_it_held(tmp_path):
    db = bergy.open(tmp_path, auto_maintenance=False)
    db.create_branch("load").create_table("large", {"noise": [os.urandom(100_000)]}).compact()
    assert db.vacuum("0s", keep=0).held_by_branches >= 100_000
    assert db.disk_usage().held_by_branches >= 100_000
    db.drop_branch("load")
    assert db.vacuum("0s", keep=0).bytes_freed >= 100_000
    assert db.disk_usage().held_by_branches == 0


def test_bad_input_changes_nothing(db, jobs):
    fix = db.create_branch("fix")
    altered = jobs.add_column("note", "string").version
    for call, kind, words in [
        (lambda: db.create_branch("fix"), bergy.InvalidInputError, "fix"),
        (lambda: db.create_branch("main"), bergy.InvalidInputError, "main"),
        (lambda: fix.create_branch("deeper"), bergy.InvalidInputError, "main"),
        (lambda: db.branch("other"), bergy.NotFoundError, "other"),
        (lambda: db.merge_branch("other"), bergy.NotFoundError, "other"),
        (lambda: db.drop_branch("other"), bergy.NotFoundError, "other"),
        (lambda: jobs.diff("other"), bergy.NotFoundError, "other"),
        (lambda: jobs.clone("jobs"), bergy.InvalidInputError, "jobs"),
        (lambda: db.revert(altered), bergy.InvalidInputError, "schema"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert (db.version, list(db.branches())) == (altered, ["fix"])


def test_another_commits_key_does_not_pass_for_a_merge_or_a_drop(db, jobs):
    jobs.delete("id = 1", commit_key="used")
    db.create_branch("fix")
    with pytest.warns(UserWarning, match="nothing was written"):
        assert db.merge_branch("fix", commit_key="used").repeated
    with pytest.raises(bergy.InvalidInputError, match="key"):
        db.drop_branch("fix", commit_key="used")
    assert list(db.branches()) == ["fix"]
