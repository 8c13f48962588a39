"""Making, finding and removing a store's tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._arguments import At, Indexes, Names
from .._errors import ConflictError
from .._lookup import TableLookup
from .._results import Commit
from .._table import Table
from .transactions import Transactions

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Tables(Transactions, TableLookup):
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
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Table:
        """Create a table.

        Args:
            name: The table's name.
            schema_or_data: A pyarrow or Polars schema, or a dict like `{"id": "long not null", "n": int}`.
                Or data, as for `Table.append`: it gives the schema, and the same commit inserts it.
            partition_by: Columns, or `year`, `month`, `day` or `hour(col)`, `bucket(16, col)` or
                `truncate(4, col)`.
            primary_key: Columns whose values must be unique and not null.
            exist_ok: If the table exists, return it and insert nothing.
            sort_by: The order that compaction gives the rows, such as `["sensor", "ts DESC"]`.
            defaults: Values for the columns that a write omits.
            auto_id: An int or long column that is numbered where a write omits it or gives None.
            unique: Indexes that refuse equal rows. Each is a column, or a tuple of columns.
            indexes: Other indexes, which filters with `=` and `IN` use.
            checks: Conditions by name, such as `{"adult": "age >= 18"}`, that no row may make false.
            commit_key: Makes the commit happen once.
            message: Kept in the history.
        """
        try:
            with self.transaction(commit_key=commit_key, message=message) as tx:
                tx.create_table(
                    name,
                    schema_or_data,
                    partition_by,
                    primary_key,
                    exist_ok,
                    sort_by=sort_by,
                    defaults=defaults,
                    auto_id=auto_id,
                    unique=unique,
                    indexes=indexes,
                    checks=checks,
                )
        except ConflictError as conflict:
            if not (exist_ok and conflict.assumption == "NameFree"):
                raise
        return self.table(name)

    def table(self, name: str) -> Table:
        """The table of this name. If only one differs from it in case alone, that one."""
        return Table(self._native.table(name), self._native)

    def table_names(self) -> list[str]:
        """The names of all tables."""
        return self._native.table_names()

    def duckdb(self, at: At | None = None) -> DuckDBPyConnection:
        """A DuckDB connection that reads every table by name, at one version: the newest, or `at`.

        Vacuum keeps that version until the connection is closed.
        """
        return self.snapshot(at).duckdb()

    def drop_table(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Drop a table. `restore` brings it back for as long as its versions are retained."""
        return Commit(*self._native.labelled(message, commit_key).drop_table(name))

    def rename_table(
        self, old: str, new: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Rename a table. Its handles keep working."""
        return Commit(*self._native.labelled(message, commit_key).rename_table(old, new))
