"""An export that is brought up to date stays readable at every step."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from iceberg_readers import BERGY, DuckDB, PyIceberg, agree, around, readings, sorted_rows
from pyiceberg.table import StaticTable

import bergy

CHANGES = [
    ["delete", "--where", "id IN (1, 10)"],
    ["update", "--set", "site = 'w'", "--where", "id = 3"],
    ["delete", "--where", "id = 4"],
    ["alter", "rename-column", "level", "depth"],
    ["alter", "add-column", "note", "string"],
    ["alter", "partition-by", "day(ts)"],
    ["update", "--set", "note = 'seen'", "--where", "id > 7"],
    ["alter", "add-column", "tier", "int", "--default", "3"],
    ["alter", "widen-column", "depth", "long"],
    ["alter", "drop-column", "site"],
    ["compact"],
    ["restore", "--to", "2"],
    ["delete", "--all"],
]


@pytest.mark.parametrize("flags", [[], ["--copy"]])
def test_updates_follow_every_kind_of_change(readers, table, flags):
    table.append(readings(range(9)), "--partition-by", "site")
    table.append(readings(range(9, 15)), flush=False)
    old = table.export(*flags)
    for change in CHANGES:
        old_rows = sorted_rows(table.scan())
        table.run(*change)
        metadata = table.export("--update")
        agree(readers, table, metadata, [("id", "<", 5)])
        # Daft fails on a filter by a partition field that older files lack.
        agree(readers[:2], table, metadata, [("ts", ">", readings([7])["ts"][0])])
        assert sorted_rows(DuckDB().rows(str(table.folder / "out"))) == sorted_rows(table.scan()), change
        assert sorted_rows(PyIceberg().rows(old)) == old_rows, change
        export = StaticTable.from_metadata(metadata)
        for snapshot in export.snapshots()[:-1]:
            assert sorted_rows(export.scan(snapshot_id=snapshot.snapshot_id).to_arrow()) == old_rows, change
        assert {str(file) for file in table.folder.glob("out/metadata/v*.json")} == {old, metadata}
        old = metadata


def test_a_file_with_updated_rows_is_shared_too(readers, table):
    table.append(readings(range(6)))
    table.run("update", "--set", "level = 1", "--where", "id = 2")
    table.run("compact")
    table.run("alter", "add-column", "note", "long")
    agree(readers, table, table.export(), [*around("level", 1), ("note", "IS", None)])
    assert [file.stat().st_nlink for file in table.folder.glob("out/data/*")] == [2]


def test_an_update_keeps_full_manifests(readers, table):
    table.append(readings(range(210)), "--partition-by", "id")
    before = StaticTable.from_metadata(table.export("--update"))
    table.append(readings([210]), flush=False)
    table.run("delete", "--where", "id = 205")
    metadata = table.export("--update")
    old, new = [t.current_snapshot().manifests(t.io) for t in [before, StaticTable.from_metadata(metadata)]]
    assert new[0].manifest_path == old[0].manifest_path
    assert (new[1].added_files_count, new[1].existing_files_count) == (1, 9)
    agree(readers, table, metadata, [("id", ">", 198)])


def test_python_updates_an_export_and_makes_no_tag(tmp_path):
    with bergy.open(tmp_path / "store") as db:
        notes = db.create_table("notes", [{"id": 1}])
        first = notes.export_iceberg(tmp_path / "out", update=True)
        assert notes.export_iceberg(tmp_path / "out", update=True) == first
        notes.append([{"id": 2}])
        assert sorted_rows(PyIceberg().rows(notes.export_iceberg(tmp_path / "out", update=True))) == [
            {"id": 1},
            {"id": 2},
        ]
        assert not db.tags()


def test_follow_keeps_what_a_query_has_begun_on(table):
    table.append(readings(range(3)), flush=False)
    command = [BERGY, "export-iceberg", "store", "t", "out", "--follow"]
    with subprocess.Popen(command, cwd=table.folder, stdout=subprocess.PIPE, text=True) as follower:
        try:
            first = follower.stdout.readline().strip()
            for n in range(3):
                table.run("update", "--set", f"level = {n}", "--all")
                follower.stdout.readline()
                assert DuckDB().rows(str(table.folder / "out"))["level"].to_pylist() == [n] * 3
            assert PyIceberg().rows(first)["level"].to_pylist() == [0, 10, 20]
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == 130


@pytest.mark.skipif(not shutil.which("strace"), reason="strace delivers the kills")
@pytest.mark.parametrize("earlier", [0, 2])
@pytest.mark.parametrize("call", ["fsync", "/^unlink", "/^rename", "/^link"])
def test_an_update_can_be_killed_at_any_step(table, earlier, call):
    out, saved = table.folder / "out", table.folder / "saved"
    out.mkdir()
    table.append(readings(range(6)))
    for n in range(earlier):
        table.run("update", "--set", "level = 1", "--where", f"id <= {n}")
        table.export("--update")
    old = sorted_rows(table.scan())
    table.append(readings(range(6, 9)))
    table.run("delete", "--where", "id = 7")
    new = sorted_rows(table.scan())
    shutil.copytree(out, saved)
    duck = DuckDB()
    for step in range(1, 100):
        shutil.rmtree(out)
        shutil.copytree(saved, out)
        kill = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={step}"]
        update = [BERGY, "--read-only", "export-iceberg", "store", "t", "out", "--update"]
        ran = subprocess.run([*kill, *update], cwd=table.folder, capture_output=True, check=False)
        if ran.returncode == 0:
            break
        assert ran.returncode == -signal.SIGKILL, ran.stderr
        if earlier:
            assert sorted_rows(duck.rows(str(out))) in [old, new], step
        assert table.export("--update").endswith(f"v{earlier + 1}.metadata.json")
        assert sorted_rows(duck.rows(str(out))) == new, step
        # Only the files of the two newest snapshots are left.
        inventories = "".join(file.read_text() for file in out.glob("metadata/*-inventory.json"))
        assert all(file.name in inventories for file in out.glob("data/*")), step
        assert not list(out.glob("metadata/*.tmp")), step
    assert step > 1 or (call, earlier) == ("/^unlink", 0)


@pytest.mark.skipif(not shutil.which("strace"), reason="strace shows the order")
def test_an_update_syncs_each_step_before_the_next_so_that_a_power_cut_is_only_a_kill(table):
    table.append(readings(range(6)), flush=False)
    for n in range(3):
        table.run("delete", "--where", f"id = {n}")
        trace = ["strace", "-y", "-o", "trace", "-e", "trace=openat,fsync,/^rename,/^unlink"]
        update = [BERGY, "--read-only", "export-iceberg", "store", "t", "out", "--update"]
        subprocess.run([*trace, *update], cwd=table.folder, capture_output=True, check=True)
    unsynced, steps = set(), []
    for line in (table.folder / "trace").read_text().splitlines():
        paths = [Path(path) for path in re.findall(r'["<](/[^">]*/out/[^">]*)[">]', line)]
        if not paths or paths[0].name == "bergy.lock" or "= -1" in line:
            continue
        if "O_CREAT" in line:
            unsynced |= {paths[0], paths[0].parent}
        elif line.startswith("fsync"):
            unsynced.discard(paths[0])
        elif line.startswith(("rename", "unlink")):
            assert not unsynced, line
            steps.append(paths[-1].name)
            unsynced |= {paths[-1].parent} if line.startswith("rename") else set()
    assert steps[:3] == ["v3.metadata.json", "version-hint.text", "v1.metadata.json"]
