"""Expiry, a table's own retention, the size cap, disk_usage and backups that keep up."""

import os
from datetime import datetime, timedelta, timezone

import pytest

import bergy


def reading(days_ago):
    return {"id": days_ago, "ts": datetime.now(timezone.utc) - timedelta(days=days_ago)}


def directory_size(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


@pytest.mark.parametrize("age", ["30d", timedelta(days=30), 30 * 86400])
def test_rows_have_expired_after_a_close(tmp_path, age):
    with bergy.open(tmp_path / "s") as db, db.transaction() as tx:
        tx.create_table("t", [reading(40), reading(20), reading(0)]).set_expiry("ts", age)
    with bergy.open(tmp_path / "s") as db:
        t = db.table("t")
        assert t.to_arrow()["id"].to_pylist() == [20, 0]
        assert db.config(table="t")["expiry.age"] == "30d"
        t.set_expiry(None, message="keep all")
        t.append([reading(50)])
        db.vacuum()
        assert t.count() == 3


def test_bad_settings_are_refused_and_change_nothing(tmp_path):
    with bergy.open(tmp_path / "s") as db:
        t = db.create_table("t", [reading(0)])
        before = (db.version, db.config(), db.config(table="t"))
        for refused, text in [
            (lambda: t.set_expiry("id", "1d"), "a date or a timestamp"),
            (lambda: t.set_expiry("ts"), "needs an age"),
            (lambda: t.set_expiry(None, "1d"), "takes no age"),
            (lambda: t.set_expiry("ts", "a month"), "not a span of time"),
            (lambda: db.set_config("max-size", "1MB"), "too small"),
            (lambda: db.set_config("max-size", "200MB", table="t"), "a table has no setting"),
        ]:
            with pytest.raises(bergy.InvalidInputError, match=text):
                refused()
        assert (db.version, db.config(), db.config(table="t")) == before

        db.set_config("retention.age", timedelta(hours=1), table="t")
        assert (db.config()["retention.age"], db.config(table="t")["retention.age"]) == ("7d", "1h")


def test_the_directory_stays_under_its_cap(tmp_path):
    path = tmp_path / "s"
    with bergy.open(path, auto_maintenance=False) as db:
        db.set_config("max-size", "32MB")
        t = db.create_table("t", [reading(0) | {"n": 0, "noise": b""}])
        t.set_expiry("ts", "30d")
        for n in range(1, 51):
            t.append([reading(0) | {"n": n, "noise": os.urandom(1_000_000)}])
            assert directory_size(path) <= 32_000_000
        usage = db.disk_usage()
        assert (usage.total, usage.tables) == (directory_size(path), {"t": usage.live})
        assert usage.live >= 16_000_000
        assert t.count("n > 35") == 15


def test_a_backup_is_brought_up_to_date(db, jobs, tmp_path):
    copy = tmp_path / "copy"
    db.backup(copy, update=True)
    jobs.delete("id = 1")
    db.create_branch("fix")["jobs"].append([{"id": 4}])
    db.backup(copy, update=True)
    with bergy.open(copy, read_only=True) as backup:
        assert (backup["jobs"].count(), backup.branch("fix")["jobs"].count()) == (2, 3)
    with bergy.open(tmp_path / "other") as other, pytest.raises(bergy.InvalidInputError, match="another"):
        other.backup(copy, update=True)
