"""The appender, cursors and the change feed."""

import datetime as dt
import decimal
import os
import subprocess
import sys
import threading

import pyarrow as pa
import pytest

import bergy


def test_rows_and_batches_arrive_in_order(db):
    t = db.create_table("t", {"id": "long", "tags": "list<string>"})
    with t.appender(max_delay="1h", message="logged") as out:
        out.push({"id": 1})
        out.push([{"id": 2}, {"id": 3}])
        out.push(pa.table({"id": [4]}))
        out.push({"id": [5]})
        out.push({"id": pa.array([6])})
        out.push({"tags": ["a", "b"]})
        assert (out.pending_rows, t.count()) == (7, 0)
        assert out.flush() == db.version
        out.push({"ID": 7})
    assert [row["id"] for row in t.scan().to_pylist()] == [1, 2, 3, 4, 5, 6, None, 7]
    assert [entry.message for entry in t.history()] == ["logged", "logged", None]
    with pytest.raises(bergy.InvalidInputError, match="closed"):
        out.push({"id": 8})


VALUES = [
    *(None, True, 0, 7, 2**31, 2**53 + 1, 2**63, 0.1, 2.0, 1e300, "7", "2026-01-05", "\ud800", b"ab"),
    *(
        decimal.Decimal("1.50"),
        dt.date(2026, 1, 5),
        dt.datetime(1, 1, 1),
        dt.datetime(1969, 1, 5, 1, 2, 3, 4),
    ),
    dt.datetime(2026, 1, 5, 1, 2, 3, 4, dt.timezone(dt.timedelta(hours=2))),
]
TYPES = "boolean int long float double string binary timestamp timestamptz timestamp_ns timestamptz_ns date"


@pytest.mark.parametrize("kind", TYPES.split())
def test_a_push_takes_and_refuses_what_an_append_does(db, kind):
    appended, pushed = (db.create_table(name, {"v": kind}) for name in ("appended", "pushed"))

    def takes(write, row):
        try:
            write(row)
        except bergy.InvalidInputError:
            return False
        return True

    with pushed.appender() as out, db.transaction() as tx:
        for value in VALUES:
            assert takes(out.push, {"v": value}) == takes(tx.table("appended").append, [{"v": value}]), value
    assert pushed.to_arrow().column(0) == appended.to_arrow().column(0)


def test_a_taken_key_is_left_out_and_reported(db):
    t = db.create_table("t", {"id": "long"}, primary_key="id")
    with t.appender(max_delay=3600) as out:
        for number in (1, 2, 1, 3):
            out.push({"id": number})
        with pytest.raises(bergy.ConstraintError, match="left out 1"):
            out.flush()
        assert out.refused == [{"id": 1}]
        out.push({"id": 4})
    assert t.count() == 4


def test_threads_share_an_appender(db):
    t = db.create_table("t", {"id": "long"})
    with t.appender(max_rows=500) as out:
        threads = [
            threading.Thread(target=lambda: [out.push({"id": n}) for n in range(1000)]) for _ in range(4)
        ]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert [entry.changes[0].rows_added for entry in t.history()] == [500] * 8 + [0]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_an_exit_writes_the_rows_once_whatever_a_forked_child_does(tmp_path):
    program = """
import os, sys, bergy
t = bergy.open(sys.argv[1]).create_table("t", {"id": "long"})
out = t.appender(max_delay=3600)
out.push({"id": 1})
if os.fork() == 0:
    try:
        out.push({"id": -1})
    except bergy.InvalidInputError:
        own = t.appender(max_delay=3600)
        own.push({"id": 2})
    sys.exit()
os.wait()
out.push({"id": 3})
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "s"], check=True, timeout=60)
    assert bergy.open(tmp_path / "s").table("t").scan().to_pylist() == [{"id": 2}, {"id": 1}, {"id": 3}]


def test_a_cursor_ships_each_change_once(db):
    t = db.create_table("t", {"id": "long"})
    copy = db.create_table("copy", {"id": "long"})
    uplink = t.cursor("uplink")
    t.append([{"id": 1}, {"id": 2}])
    t.delete("id = 1")
    db.vacuum("0s", 0)
    assert t.changes(uplink.version, columns="_change_type", where="id = ?", params=[1]).to_pylist() == [
        {"_change_type": "insert"},
        {"_change_type": "delete"},
    ]
    for _ in range(2):
        with db.transaction() as tx:
            cursor = tx.table("t").cursor("uplink")
            tx.table("copy").append(cursor.changes(columns=["id"], where="_change_type = 'insert'"))
            cursor.advance(tx.base)
    assert (copy.count(), t.cursors(), uplink.missed) == (2, {"uplink": db.version}, range(0))
    for version in (1, db.version + 1):
        with pytest.raises(bergy.InvalidInputError):
            uplink.advance(version)
    uplink.delete()
    assert t.cursors() == {}


def test_a_commit_key_can_be_forgotten(db):
    t = db.create_table("t", {"id": "long"})
    t.append([{"id": 1}], commit_key="k")
    db.forget_commit_key("k")
    assert not t.append([{"id": 1}], commit_key="k").repeated
