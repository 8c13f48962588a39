"""Tables of other formats as the data of a write."""

import deltalake
import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from pyiceberg.table import StaticTable

import bergy

ROWS = pa.table({"id": [1, 2, 3, 4], "site": ["a", "a", "b", None], "tags": [["x"], [], None, ["y"]]})
LIVE = ROWS.filter(pc.field("id") != 2)


def delta(folder):
    deltalake.write_deltalake(folder, ROWS, partition_by=["site"])
    deltalake.DeltaTable(folder).delete("id = 2")
    return deltalake.DeltaTable(folder)


def lance_dataset(folder):
    lance.write_dataset(ROWS, folder).delete("id = 2")
    return lance.dataset(folder)


def iceberg(folder):
    table = bergy_table(folder / "store")
    return StaticTable.from_metadata(table.export_iceberg(folder / "export", copy=True))


def parquet_folder(folder):
    ds.write_dataset(ROWS, folder, format="parquet", partitioning=["site"], partitioning_flavor="hive")
    return ds.dataset(folder, partitioning="hive").filter(pc.field("id") != 2)


def bergy_table(folder):
    table = bergy.open(folder).create_table("t", ROWS)
    table.delete("id = 2")
    return table


FORMATS = {
    "delta": delta,
    "lance": lance_dataset,
    "iceberg": iceberg,
    "iceberg scan": lambda folder: iceberg(folder).scan(),
    "pyarrow": parquet_folder,
    "bergy": bergy_table,
    "bergy dataset": lambda folder: bergy_table(folder).to_pyarrow_dataset(),
    "list": lambda folder: [delta(folder)],
}


def rows_of(table):
    return sorted(table.scan().to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize("format", FORMATS)
def test_every_write_takes_the_live_rows(db, tmp_path, format):
    data = FORMATS[format](tmp_path / "other")
    table = db.create_table("t", data, partition_by="site")
    assert rows_of(table) == LIVE.to_pylist()
    assert table.upsert(data, on="id").rows_deleted == 3
    assert table.append(data).rows_added == 3
    assert table.overwrite(data).rows_deleted == 6
    assert table.overwrite_partitions(data).rows_deleted == 3
    assert rows_of(table) == LIVE.to_pylist()
    narrow = db.create_table("narrow", {"id": int})
    narrow.merge_schema(data)
    assert set(narrow.schema.names) == set(ROWS.column_names)


def test_scanners_bring_their_columns_and_filters(db, tmp_path):
    scanners = [
        ds.dataset(ROWS).scanner(columns=["id"], filter=pc.field("id") > 3),
        lance_dataset(tmp_path / "lance").scanner(columns=["id"], filter="id > 3"),
        iceberg(tmp_path / "iceberg").scan("id > 3", selected_fields=("id",)),
        iceberg(tmp_path / "limited").scan("id > 3", selected_fields=("id",), limit=1),
        bergy_table(tmp_path / "bergy").to_pyarrow_dataset().scanner(["id"], pc.field("id") > 3),
    ]
    for number, scanner in enumerate(scanners):
        assert rows_of(db.create_table(f"t{number}", scanner)) == [{"id": 4}]


def test_a_table_with_no_rows_gives_its_columns(db, tmp_path):
    deltalake.write_deltalake(tmp_path / "delta", ROWS[:0])
    empty = [deltalake.DeltaTable(tmp_path / "delta"), lance.write_dataset(ROWS[:0], tmp_path / "lance")]
    for number, data in enumerate(empty):
        assert db.create_table(f"t{number}", data).schema.names == ROWS.column_names


@pytest.mark.parametrize("format", ["delta", "pyarrow"])
def test_a_lost_file_commits_nothing(db, tmp_path, format):
    data = FORMATS[format](tmp_path / "other")
    next((tmp_path / "other/site=b").iterdir()).unlink()
    with pytest.raises((bergy.InvalidInputError, FileNotFoundError), match="site=b"):
        db.create_table("t", data)
    assert db.table_names() == []
