"""The verbs of a table."""

from datetime import date, datetime, timezone
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

import bergy


def column(table, name, **options):
    return table.scan(name, **options).to_arrow()[name].to_pylist()


def test_append_reports_its_commit(db, jobs):
    commit = jobs.append([{"id": 4}], message="one more")
    assert commit == bergy.Commit(db.version, 1, 0, False)
    assert jobs.get(4) == {"id": 4, "state": None, "tries": None}
    entry = jobs.history(limit=1)[0]
    assert (entry.version, entry.message) == (commit.version, "one more")
    assert entry.changes == [bergy.TableChange("jobs", "append", 1, 0)]
    assert abs((datetime.now(timezone.utc) - entry.time).total_seconds()) < 600


def test_a_commit_key_from_another_table_warns(db, jobs, tmp_path):
    first = jobs.append([{"id": 4}], commit_key="k")
    other = db.create_table("other", {"id": "long"})
    (tmp_path / "rows.csv").write_text("id\n1\n")
    with pytest.warns(UserWarning, match="another table") as caught:
        assert other.append([{"id": 1}], commit_key="k").version == first.version
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="another table"):
        db.import_file("other", tmp_path / "rows.csv", commit_key="k")
    with pytest.warns(UserWarning, match="another table"), db.transaction(commit_key="k") as tx:
        tx.table("other").append([{"id": 1}])
    assert other.count() == 0


def test_uneven_rows_are_not_a_read_of_the_table(db, jobs):
    with db.transaction() as tx:
        tx.table("jobs").append([{"id": 4}, {"id": 5, "tries": 1}])
        jobs.append([{"id": 6}])
    assert jobs.count() == 6


def test_a_commit_key_applies_once(db, jobs):
    first = jobs.append([{"id": 4}], commit_key="k")
    again = jobs.append([{"id": 5}], commit_key="k")
    assert (again.version, again.repeated, jobs.count()) == (first.version, True, 4)
    assert db.find_commit("k").version == first.version
    assert db.find_commit("other") is None
    assert jobs.append([{"id": 6}]).rows_added == 1


def test_empty_input_makes_no_version(db, jobs):
    before = db.version
    for nothing in ([], iter(()), {"id": []}, jobs.scan(limit=0), jobs.schema.empty_table()):
        assert jobs.append(nothing).version == before
    assert jobs.overwrite([]).rows_deleted == 3


def test_scan_options(jobs):
    first = jobs.history()[0].version
    jobs.delete("id = ?", params=[2])
    assert jobs.scan(["state", "id"], "id > ?", params=[1]).to_pylist() == [{"state": "new", "id": 3}]
    assert column(jobs, "id", at=first) == [1, 2, 3]
    assert column(jobs, "id", limit=1) == [1]
    assert jobs.scan([]).to_pylist() == [{}, {}]
    assert (jobs.count(), jobs.count("id < ?", params=[3]), jobs.count(at=first)) == (2, 1, 3)


def test_a_scan_can_be_read_again_and_sees_the_newest_version(jobs):
    scan = jobs.scan("id")
    assert scan.to_arrow() == scan.to_arrow() == pa.table(scan) == pa.Table.from_batches(scan.to_batches())
    jobs.delete("id = 1")
    assert scan.to_pylist() == [{"id": 2}, {"id": 3}]
    assert scan.schema.names == ["id"]


def test_time_travel_by_tag_and_time(db, jobs):
    db.tag("full")
    moments = ["full", datetime.now(), datetime.now(timezone.utc), datetime.now(timezone.utc).isoformat()]
    jobs.delete("true")
    assert [jobs.count(at=at) for at in moments] == [3] * 4
    assert jobs.restore("full").rows_added == 3
    assert column(jobs, "id") == [1, 2, 3]


def test_params_stay_values(jobs):
    text = "x' OR '1' = '1"
    assert jobs.delete("state = ?", [text]).rows_deleted == 0
    jobs.update({"state": text}, where="id = ?", params=[1])
    assert column(jobs, "id", where="state = ?", params=[text]) == [1]


def test_update(jobs):
    commit = jobs.update(values={"state": "done"}, values_sql={"tries": "tries + 1"}, where="id = 2")
    assert (commit.rows_added, commit.rows_deleted) == (1, 1)
    jobs.update(values_sql={"tries": ("tries + ?", [10])})
    jobs.update({"state": None}, where="id = 3")
    assert [tuple(jobs.get(id).values()) for id in (1, 2, 3)] == [
        (1, "new", 10),
        (2, "done", 11),
        (3, None, 10),
    ]


def test_overwrite_and_upsert(db):
    monday, tuesday = date(2026, 1, 5), date(2026, 1, 6)
    sales = db.create_table("sales", {"day": [monday, tuesday], "n": [1, 2]}, partition_by="day")

    def rows():
        return sorted(tuple(row.values()) for row in sales.scan().to_pylist())

    sales.overwrite([{"day": monday, "n": 3}], where="day = ?", params=[monday])
    assert rows() == [(monday, 3), (tuesday, 2)]
    sales.overwrite_partitions([{"day": tuesday, "n": 4}])
    assert rows() == [(monday, 3), (tuesday, 4)]
    sales.upsert([{"day": monday, "n": 5}], on=["day"])
    assert rows() == [(monday, 5), (tuesday, 4)]
    sales.overwrite([{"day": monday, "n": 6}])
    assert rows() == [(monday, 6)]


def test_get_by_a_key_of_two_columns(db):
    table = db.create_table("t", [{"site": "n", "id": 1, "v": 7}], primary_key=["site", "id"])
    table.upsert([{"site": "n", "id": 1, "v": 8}])
    assert table.get("n", 1) == table.get(("n", 1)) == {"site": "n", "id": 1, "v": 8}
    assert table.get("s", 1) is None


def test_changes(db, jobs):
    start = db.version
    updated = jobs.update({"state": "done"}, where="id = 1").version
    deleted = jobs.delete("id = 2").version
    feed = jobs.changes(start)
    seen = [(row["_commit_version"], row["_change_type"], row["id"]) for row in feed.to_pylist()]
    assert sorted(seen) == [(updated, "delete", 1), (updated, "insert", 1), (deleted, "delete", 2)]
    assert jobs.changes(start, updated).to_arrow().num_rows == 2
    assert feed.to_polars(lazy=True).filter(pl.col("id") == 2).select("state").collect().rows() == [("new",)]


def test_schema_changes(db):
    table = db.create_table("t", {"id": "int not null", "old": str}, sort_by="id", defaults={"old": "x"})
    table.append([{"id": 1}])
    table.add_column("price", "decimal(8, 2)", default=Decimal("1.50"))
    table.add_column("day", pa.date32())
    table.add_column("n", pl.Int32)
    table.rename_column("old", "new")
    table.drop_column("day")
    table.widen_column("id", int)
    assert not table.schema.field("id").nullable
    table.make_optional("id")
    table.merge_schema([{"extra": 0.5}])
    table.set_partitioning(["bucket(4, id)"])
    table.set_sort_order(["new DESC"])
    assert table.scan().to_pylist() == [
        {"id": 1, "new": "x", "price": Decimal("1.50"), "n": None, "extra": None}
    ]
    about = table.describe()
    assert about.columns[0] == bergy.Column("id", "long", False, None)
    assert (about.partition_by, about.sort_by, about.rows) == (["bucket(4, id)"], ["new DESC"], 1)


def test_a_row_that_omits_a_column_gets_its_default_whatever_its_neighbours_have(db):
    table = db.create_table("t", {"id": int, "tier": int}, defaults={"tier": 3})
    table.append([{"id": 1}, {"id": 2, "tier": 5}, {"id": 3, "tier": None}, {"id": 4}])
    assert column(table, "tier") == [3, 5, None, 3]


def test_display_escapes_stored_text(db):
    table = db.create_table("t", [{"<i>": "<script>\x1b[2J"}], message="<b>\x1b[2J")
    for shown in (table, table.scan(), table.scan(limit=3), table.changes(0), table.history()):
        html = shown._repr_html_()
        assert "&gt;\\x1b[2J" in html
        assert not any(raw in html + repr(shown) for raw in ("\x1b", "<script>"))
        assert not any(raw in html for raw in ("<b>", "<i>"))
    assert "rows: 1" in repr(table)
