"""Transactions, which change many tables at once, and snapshots, which read many at one version."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _arguments as args
from . import _native
from ._arguments import At, Indexes, Names, StrPath
from ._branch import Merged, OnConflict, merged
from ._data import library, schema_or_source
from ._errors import NotFoundError
from ._import import ImportOptions, import_files
from ._lookup import TableLookup
from ._results import Commit
from ._table import Table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from typing_extensions import Unpack


class Transaction(TableLookup):
    """Writes to any tables that commit together or not at all, from `Store.transaction`.

    Its reads see its own writes and nobody else's. A `with` block commits at its end, and aborts
    if an exception leaves it. A statement that fails leaves the transaction as it was.
    """

    def __init__(self, native: _native.Transaction, store: _native.Store) -> None:
        self._native = native
        self._store = store
        self._open = True

    @property
    def base(self) -> int:
        """The version that the transaction started from."""
        return self._native.base()

    def table(self, name: str) -> Table:
        """A table whose writes are staged in this transaction."""
        return Table(self._native.table(name), None)

    def table_names(self) -> list[str]:
        """The names of the tables, as this transaction sees them."""
        return self._native.table_names()

    def duckdb(self) -> DuckDBPyConnection:
        """A DuckDB connection that reads the tables that exist now, with the transaction's writes."""
        base = self._store.snapshot(self.base)

        def rows(table: _native.Table) -> int:
            # To count through the transaction would be to read, and any write would then conflict.
            try:
                return base.table(table.name).count(None, None)
            except NotFoundError:
                return table.count(None, None)

        return _connect(self._native, rows)

    def create_table(
        self,
        name: str,
        schema_or_data: Any,
        partition_by: Names | None = None,
        primary_key: Names | None = None,
        exist_ok: bool = False,
        *,
        sort_by: Names | None = None,
        defaults: Mapping[str, Any] | None = None,
        auto_id: str | None = None,
        unique: Indexes = None,
        indexes: Indexes = None,
        checks: Mapping[str, str] | None = None,
    ) -> Table:
        """As `Store.create_table`."""
        layout = args.names(partition_by), args.names(primary_key), args.names(sort_by)
        rules = auto_id, args.indexes(unique), args.indexes(indexes), args.pairs("checks", checks)
        definition = (name, *layout, args.pairs("defaults", defaults), rules)
        return Table(self._native.create_table(definition, schema_or_source(schema_or_data), exist_ok), None)

    def drop_table(self, name: str) -> Commit:
        """As `Store.drop_table`."""
        return Commit(*self._native.drop_table(name))

    def rename_table(self, old: str, new: str) -> Commit:
        """As `Store.rename_table`."""
        return Commit(*self._native.rename_table(old, new))

    def restore(self, to: At, table: str | None = None) -> Commit:
        """As `Store.restore`."""
        return Commit(*self._native.restore(args.moment(to), table))

    def merge_branch(self, name: str, on_conflict: OnConflict = "fail", dry_run: bool = False) -> Merged:
        """As `Store.merge_branch`. The merged rows can be read, and checked, before the commit."""
        return merged(self._native.merge_branch(name, on_conflict, dry_run))

    def revert(self, version: At) -> Commit:
        """As `Store.revert`."""
        return Commit(*self._native.revert(args.moment(version)))

    def import_file(
        self, table: str, file: StrPath | Iterable[StrPath], **options: Unpack[ImportOptions]
    ) -> Commit:
        """As `Store.import_file`. The rows can be read, and checked, before the commit publishes them."""
        return import_files(self._native, table, args.paths(file), options)

    def commit(self) -> Commit:
        """Publish all the writes as one version, or raise `ConflictError` and publish none."""
        self._open = False
        return Commit(*self._native.commit())

    def abort(self) -> None:
        """Discard the writes. After a commit or an abort this does nothing."""
        self._open = False
        self._native.abort()

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._open:
            self.commit()
        else:
            self.abort()

    def __repr__(self) -> str:
        return (
            f"<bergy.Transaction on version {self.base}>" if self._open else "<bergy.Transaction, finished>"
        )


class Snapshot(TableLookup):
    """The whole store at one version, from `Store.snapshot`.

    Vacuum keeps that version for as long as the snapshot, or a table or scan of it, exists.
    """

    def __init__(self, native: _native.Snapshot, store: _native.Store) -> None:
        self._native = native
        self._store = store

    @property
    def version(self) -> int:
        """The version that the snapshot reads."""
        return self._native.version()

    def table(self, name: str) -> Table:
        """A table as it was at this version. It cannot be written."""
        return Table(self._native.table(name), self._store, self.version)

    def table_names(self) -> list[str]:
        """The names of the tables at this version."""
        return self._native.table_names()

    def duckdb(self) -> DuckDBPyConnection:
        """A DuckDB connection that reads every table by name, at this version."""
        return _connect(self._native, lambda table: table.count(None, None))

    def __repr__(self) -> str:
        return f"<bergy.Snapshot of version {self.version}>"


def _connect(
    tables: _native.Snapshot | _native.Transaction, rows: Callable[[_native.Table], int]
) -> DuckDBPyConnection:
    library("duckdb")
    library("pyarrow")
    from ._duckdb import connect

    return connect([tables.table(name) for name in tables.table_names()], rows)
