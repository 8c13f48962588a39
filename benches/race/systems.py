"""Each system behind the same few verbs, Arrow in and Arrow out, with its default settings.

Every system keeps its table open between calls. A library is imported only by the process that races it.
"""

import sqlite3
from abc import ABC, abstractmethod
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


class System(ABC):
    """One table, called `t`, in a folder of its own. `shared` says that other processes will write too."""

    def __init__(self, folder: Path, shared: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.shared = shared
        self.handle: Any = None
        self.connect()

    def connect(self) -> None:  # noqa: B027
        """Load the library and reach its catalog, before any clock starts."""

    def close(self) -> None:  # noqa: B027
        """Leave the folder as it is when nobody uses it."""

    @abstractmethod
    def create(self, rows: pa.Table) -> None: ...
    @abstractmethod
    def open(self, schema: pa.Schema) -> None: ...
    @abstractmethod
    def append(self, rows: pa.Table) -> None: ...
    @abstractmethod
    def scan(self) -> pa.Table: ...
    @abstractmethod
    def point(self, column: str, key: int) -> pa.Table: ...
    @abstractmethod
    def delete(self, column: str, key: int) -> None: ...
    @abstractmethod
    def upsert(self, column: str, rows: pa.Table) -> None: ...

    @abstractmethod
    def count_like(self, column: str, pattern: str) -> int: ...

    def create_for_changes(self, rows: pa.Table, key: str) -> None:
        """A table whose rows will be read and changed by `key`. Most find them by their statistics."""
        self.create(rows)

    def create_for_gets(self, rows: pa.Table, key: str) -> None:
        """A table with the primary key, or else the index, that the system offers."""
        self.create_for_changes(rows, key)

    def get(self, column: str, key: int) -> Any:
        """The values of one row, in the form that is quickest for the system."""
        return self.point(column, key).to_pylist()[0].values()

    def compact(self) -> None:  # noqa: B027
        """Merge small files, if the system has a way."""

    def merge(self, column: str, rows: pa.Table) -> None:
        """Most systems have no upsert but their merge."""
        self.upsert(column, rows)


class Bergy(System):
    exclusive = False

    def connect(self) -> None:
        import bergy

        self.store = bergy.open(self.folder, exclusive=self.exclusive)

    def close(self) -> None:
        self.store.close()

    def create(self, rows: pa.Table) -> None:
        self.handle = self.store.create_table("t", rows)

    def open(self, schema: pa.Schema) -> None:
        self.handle = self.store.table("t")

    def append(self, rows: pa.Table) -> None:
        self.handle.append(rows)

    def scan(self) -> pa.Table:
        return self.handle.scan().to_arrow()

    def point(self, column: str, key: int) -> pa.Table:
        return self.handle.scan(where=f"{column} = {key}").to_arrow()

    def delete(self, column: str, key: int) -> None:
        self.handle.delete(f"{column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        self.handle.upsert(rows, on=[column])

    def count_like(self, column: str, pattern: str) -> int:
        return int(self.handle.count(f"{column} LIKE ?", params=[pattern]))

    def create_for_gets(self, rows: pa.Table, key: str) -> None:
        self.handle = self.store.create_table("t", rows, primary_key=[key])

    def get(self, column: str, key: int) -> Any:
        return self.handle.get(key).values()

    def compact(self) -> None:
        self.handle.compact()

    def merge(self, column: str, rows: pa.Table) -> None:
        self.handle.merge(rows, on=[column]).when_matched_update().when_not_matched_insert().execute()


class BergyExclusive(Bergy):
    exclusive = True


class Lance(System):
    def connect(self) -> None:
        import lance

        self.lance = lance

    def create(self, rows: pa.Table) -> None:
        self.handle = self.lance.write_dataset(rows, self.folder / "t")

    def open(self, schema: pa.Schema) -> None:
        self.handle = self.lance.dataset(self.folder / "t")

    def append(self, rows: pa.Table) -> None:
        self.handle = self.lance.write_dataset(rows, self.handle, mode="append")

    def scan(self) -> pa.Table:
        return self.handle.to_table()

    def point(self, column: str, key: int) -> pa.Table:
        return self.handle.to_table(filter=f"{column} = {key}")

    def delete(self, column: str, key: int) -> None:
        self.handle.delete(f"{column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        self.handle.merge_insert(column).when_matched_update_all().when_not_matched_insert_all().execute(rows)

    def count_like(self, column: str, pattern: str) -> int:
        return int(self.handle.count_rows(f"{column} LIKE '{pattern}'"))

    def create_for_gets(self, rows: pa.Table, key: str) -> None:
        self.create(rows)
        self.handle.create_scalar_index(key, "BTREE")

    def compact(self) -> None:
        self.handle.optimize.compact_files()


class Delta(System):
    def connect(self) -> None:
        import deltalake

        self.delta = deltalake

    def create(self, rows: pa.Table) -> None:
        self.delta.write_deltalake(self.folder, rows)
        self.open(rows.schema)

    def open(self, schema: pa.Schema) -> None:
        self.handle = self.delta.DeltaTable(self.folder)

    def append(self, rows: pa.Table) -> None:
        self.delta.write_deltalake(self.handle, rows, mode="append")

    def scan(self) -> pa.Table:
        return self.query("SELECT * FROM t")

    def point(self, column: str, key: int) -> pa.Table:
        return self.query(f"SELECT * FROM t WHERE {column} = {key}")

    def query(self, sql: str) -> pa.Table:
        return pa.table(self.delta.QueryBuilder().register("t", self.handle).execute(sql).read_all())

    def delete(self, column: str, key: int) -> None:
        self.handle.delete(f"{column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        merge = self.handle.merge(rows, f"t.{column} = s.{column}", source_alias="s", target_alias="t")
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def count_like(self, column: str, pattern: str) -> int:
        return int(self.query(f"SELECT count(*) FROM t WHERE {column} LIKE '{pattern}'")[0][0].as_py())

    def compact(self) -> None:
        self.handle.optimize.compact()


class Iceberg(System):
    def connect(self) -> None:
        from pyiceberg.catalog.sql import SqlCatalog

        uri = f"sqlite:///{self.folder / 'catalog.db'}"
        self.catalog = SqlCatalog("race", uri=uri, warehouse=f"file://{self.folder}")

    def create(self, rows: pa.Table) -> None:
        self.catalog.create_namespace("race")
        self.handle = self.catalog.create_table("race.t", rows.schema)
        if len(rows):
            self.handle.append(rows)

    def open(self, schema: pa.Schema) -> None:
        self.handle = self.catalog.load_table("race.t")

    def append(self, rows: pa.Table) -> None:
        if self.shared:
            self.handle.refresh()
        self.handle.append(rows)

    def scan(self) -> pa.Table:
        return self.handle.scan().to_arrow()

    def point(self, column: str, key: int) -> pa.Table:
        return self.handle.scan(row_filter=f"{column} = {key}").to_arrow()

    def delete(self, column: str, key: int) -> None:
        self.handle.delete(f"{column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        self.handle.upsert(rows, join_cols=[column])

    def count_like(self, column: str, pattern: str) -> int:
        """Its filters take only a prefix, so pyarrow does the matching."""
        values = self.handle.scan(selected_fields=(column,)).to_arrow()[column]
        return int(pc.sum(pc.match_like(values, pattern), min_count=0).as_py())

    def compact(self) -> None:
        self.handle.overwrite(self.scan())


class DuckDB(System):
    """Its statements find the Arrow table `rows` among their caller's variables."""

    def connect(self) -> None:
        self.start(str(self.folder / "t.duckdb"))

    def start(self, database: str) -> None:
        import duckdb

        self.db = duckdb.connect(database, config={"autoinstall_known_extensions": False})
        self.db.execute("SET enable_progress_bar = false")

    def close(self) -> None:
        self.db.close()

    def create(self, rows: pa.Table) -> None:
        self.db.execute("CREATE TABLE t AS FROM rows")

    def open(self, schema: pa.Schema) -> None:
        self.db.execute("FROM t LIMIT 0")

    def append(self, rows: pa.Table) -> None:
        self.db.execute("INSERT INTO t FROM rows")

    def scan(self) -> pa.Table:
        return self.db.execute("FROM t").to_arrow_table()

    def point(self, column: str, key: int) -> pa.Table:
        return self.db.execute(f"FROM t WHERE {column} = {key}").to_arrow_table()

    def delete(self, column: str, key: int) -> None:
        self.db.execute(f"DELETE FROM t WHERE {column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        self.db.execute(
            f"MERGE INTO t USING (FROM rows) s USING ({column}) "
            "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )

    def count_like(self, column: str, pattern: str) -> int:
        return int(
            self.db.execute(f"SELECT count(*) FROM t WHERE {column} LIKE '{pattern}'").fetchall()[0][0]
        )

    def create_for_gets(self, rows: pa.Table, key: str) -> None:
        self.create(rows)
        self.db.execute(f"ALTER TABLE t ADD PRIMARY KEY ({key})")

    def get(self, column: str, key: int) -> Any:
        return self.db.execute(f"FROM t WHERE {column} = {key}").fetchone()

    def compact(self) -> None:
        self.db.execute("CHECKPOINT")


class DuckDBOnParquet(DuckDB):
    """A view of one file, which is only read."""

    def connect(self) -> None:
        self.start(":memory:")
        self.file = str(self.folder / "t.parquet")

    def create(self, rows: pa.Table) -> None:
        self.db.from_arrow(rows).write_parquet(self.file)

    def open(self, schema: pa.Schema) -> None:
        self.db.read_parquet(self.file).create_view("t")


class DuckLake(DuckDB):
    """Its default catalog, a DuckDB file, admits one process. For several it has SQLite's."""

    def connect(self) -> None:
        self.start(":memory:")
        for name in ("ducklake", "sqlite_scanner"):
            package = Path(str(files(f"duckdb_extension_{name}")))
            self.db.load_extension(str(next(package.rglob("*.duckdb_extension"))))
        folder = str(self.folder).replace("'", "''")
        catalog = "sqlite:" * self.shared + f"{folder}/t.ducklake"
        self.db.execute(f"ATTACH 'ducklake:{catalog}' AS lake (DATA_PATH '{folder}/data'); USE lake")

    def create_for_gets(self, rows: pa.Table, key: str) -> None:
        """It has no keys."""
        self.create(rows)


class SQLite(System):
    """In WAL mode, with a sync for each commit. It has no decimals or dates, and gets text for them."""

    def connect(self) -> None:
        self.db = sqlite3.connect(self.folder / "t.sqlite", timeout=60)
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")

    def close(self) -> None:
        self.db.close()

    def create(self, rows: pa.Table) -> None:
        self.db.execute(f"CREATE TABLE t ({', '.join(rows.column_names)})")
        self.open(rows.schema)
        self.append(rows)

    def create_for_changes(self, rows: pa.Table, key: str) -> None:
        columns = [name + " INTEGER PRIMARY KEY" * (name == key) for name in rows.column_names]
        self.db.execute(f"CREATE TABLE t ({', '.join(columns)})")
        self.open(rows.schema)
        self.append(rows)

    def open(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.as_text = [pa.types.is_decimal(kind) or pa.types.is_date(kind) for kind in schema.types]

    def append(self, rows: pa.Table) -> None:
        columns = [
            c.cast(pa.string()) if text else c for c, text in zip(rows.columns, self.as_text, strict=True)
        ]
        values = zip(*(column.to_pylist() for column in columns), strict=True)
        with self.db:
            self.db.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", values)

    def scan(self) -> pa.Table:
        return self.query("SELECT * FROM t")

    def point(self, column: str, key: int) -> pa.Table:
        return self.query(f"SELECT * FROM t WHERE {column} = {key}")

    def query(self, sql: str) -> pa.Table:
        rows = self.db.execute(sql).fetchall()
        columns = [pa.array([row[place] for row in rows]) for place in range(len(self.schema))]
        return pa.table(columns, names=self.schema.names).cast(self.schema)

    def delete(self, column: str, key: int) -> None:
        with self.db:
            self.db.execute(f"DELETE FROM t WHERE {column} = {key}")

    def upsert(self, column: str, rows: pa.Table) -> None:
        keys = rows[column].to_pylist()
        self.db.execute(f"DELETE FROM t WHERE {column} IN ({', '.join('?' * len(keys))})", keys)
        self.append(rows)

    def count_like(self, column: str, pattern: str) -> int:
        return int(
            self.db.execute(f"SELECT count(*) FROM t WHERE {column} LIKE ?", [pattern]).fetchall()[0][0]
        )

    def get(self, column: str, key: int) -> Any:
        return self.db.execute(f"SELECT * FROM t WHERE {column} = ?", [key]).fetchone()


CLASSES: dict[str, type[System]] = {
    "bergy": Bergy,
    "bergy-exclusive": BergyExclusive,
    "lance": Lance,
    "ducklake": DuckLake,
    "delta": Delta,
    "iceberg": Iceberg,
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "parquet": DuckDBOnParquet,
}
