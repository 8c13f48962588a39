"""Short ways to a table and its rows, and paths that start with a tilde."""

from pathlib import Path

import pytest

import bergy


def test_tables_by_subscript_and_membership(db, jobs):
    with db.transaction() as tx:
        tx.create_table("staged", {"n": int})
        for tables in (db, db.snapshot(), tx):
            assert tables["jobs"].count() == 3
            assert ("jobs" in tables, "JOBS" in tables, 1 in tables) == (True, True, False)
            assert ("staged" in tables) == (tables is tx)
            with pytest.raises(bergy.NotFoundError, match="other"):
                tables["other"]
            with pytest.raises(TypeError, match="not iterable"):
                list(tables)


def test_a_table_gives_its_rows_without_a_scan(jobs):
    rows = jobs.scan().to_pylist()
    assert jobs.to_arrow().to_pylist() == jobs.to_pandas().to_dict("records") == rows
    assert jobs.to_polars().to_dicts() == jobs.to_polars(lazy=True).collect().to_dicts() == rows
    assert jobs.head(2).to_pylist() == rows[:2]
    jobs.append([{"id": id} for id in range(4, 10)])
    assert len(jobs.head()) == 5


@pytest.fixture
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


def test_a_tilde_is_the_home_directory_in_every_path(home):
    (home / "t.csv").write_text("n\n1\n")
    with bergy.open(Path("~/store")) as db:
        db.import_file("t", "~/t.csv")
        db.import_file("t", [Path("~/t.csv")])
        db.backup("~/backup")
        db["t"].export_iceberg("~/export")
    assert bergy.rescue("~/store", "~/rescued").tables[0].rows_saved == 2
    assert {path.name for path in home.iterdir()} == {"t.csv", "store", "backup", "export", "rescued"}
    assert not Path("~").exists()


def test_a_store_that_is_really_named_with_a_tilde_still_opens(home):
    with bergy.open("./~/store") as db:
        db.create_table("t", {"n": int})
    with bergy.open("~/store") as db:
        assert "t" in db
    assert not list(home.iterdir())
    bergy.open("~/other").close()
    assert (home / "other").is_dir()
