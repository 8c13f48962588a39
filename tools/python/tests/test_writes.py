"""Every write takes a message and a commit key, and works in a transaction and on a branch."""

from dataclasses import replace
from datetime import date

import pytest

import bergy

DAY = date(2026, 1, 5)
ROWS = [{"id": id, "email": f"{id}@example.org", "age": 20 + id, "day": DAY, "note": "x"} for id in (1, 2, 3)]
NEW = [{"id": 3, "email": "new", "age": 50, "day": DAY, "note": None}]

WRITES = {
    "append": lambda t, **labels: t.append([{"age": 40, "id": 9}], **labels),
    "overwrite": lambda t, **labels: t.overwrite(NEW, "id > 1", **labels),
    "overwrite_partitions": lambda t, **labels: t.overwrite_partitions(NEW, **labels),
    "upsert": lambda t, **labels: t.upsert(NEW, **labels),
    "merge": lambda t, **labels: t.merge([{"id": 3, "age": 50}]).when_matched_update().execute(**labels),
    "replace": lambda t, **labels: t.replace([NEW[0] | {"note": 1.5, "more": True}], **labels),
    "delete": lambda t, **labels: t.delete("id IN ?", [[1, 3]], **labels),
    "update": lambda t, **labels: t.update({"age": 60}, where="email = '2@example.org'", **labels),
    "add_column": lambda t, **labels: t.add_column("more", "long", 7, **labels),
    "rename_column": lambda t, **labels: t.rename_column("age", "years", **labels),
    "drop_column": lambda t, **labels: t.drop_column("note", **labels),
    "widen_column": lambda t, **labels: t.widen_column("age", "long", **labels),
    "change_type": lambda t, **labels: t.change_type("age", "decimal(38,2)", **labels),
    "make_optional": lambda t, **labels: t.make_optional("age", **labels),
    "make_required": lambda t, **labels: t.make_required("email", **labels),
    "merge_schema": lambda t, **labels: t.merge_schema({"more": "string"}, **labels),
    "set_default": lambda t, **labels: t.set_default("note", "none", **labels),
    "add_index": lambda t, **labels: t.add_index(["age", "note"], unique=True, **labels),
    "drop_index": lambda t, **labels: t.drop_index("email", **labels),
    "add_check": lambda t, **labels: t.add_check("alive", "age < 130", **labels),
    "drop_check": lambda t, **labels: t.drop_check("adult", **labels),
    "set_primary_key": lambda t, **labels: t.set_primary_key("id", **labels),
    "set_partitioning": lambda t, **labels: t.set_partitioning("bucket(2, id)", **labels),
    "set_sort_order": lambda t, **labels: t.set_sort_order("age DESC", **labels),
}


def users(path, verb):
    db = bergy.open(path, auto_maintenance=False)
    table = db.create_table(
        "users",
        {"id": "long", "email": "string", "age": "int not null", "day": "date", "note": "string"},
        partition_by="day",
        primary_key=None if verb == "set_primary_key" else "id",
        auto_id="id",
        unique=["email"],
        checks={"adult": "age >= 18"},
    )
    table.append(ROWS[:1])
    table.compact()
    table.append(ROWS[1:])
    return db


def state(table):
    about = replace(table.describe(), version=0, deleted_rows=0, files=0, log_extents=0, bitmaps=0, bytes=0)
    return about, table.scan(order_by="id").to_pylist()


@pytest.mark.parametrize("verb", WRITES)
def test_a_write_does_the_same_alone_in_a_transaction_and_on_a_branch(tmp_path, verb):
    write = WRITES[verb]
    with users(tmp_path / "alone", verb) as db:
        before = state(db["users"])
        commit = write(db["users"], message="why", commit_key="once")
        newest = db.history()[0]
        assert (newest.version, newest.message, newest.commit_key) == (commit.version, "why", "once")
        assert write(db["users"], commit_key="once") == replace(commit, repeated=True)
        after = state(db["users"])
        assert after != before

    with users(tmp_path / "transaction", verb) as db:
        with db.transaction() as tx:
            write(tx["users"])
            assert (state(tx["users"]), state(db["users"])) == (after, before)
        assert state(db["users"]) == after

    with users(tmp_path / "branch", verb) as db:
        fix = db.create_branch("fix")
        write(fix["users"])
        assert (state(fix["users"]), state(db["users"])) == (after, before)
        db.merge_branch("fix")
        assert state(db["users"]) == after
        assert db.verify()
