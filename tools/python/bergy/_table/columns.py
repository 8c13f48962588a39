"""Changing a table's columns."""

from __future__ import annotations

from typing import Any

from .. import _arguments as args
from .._arguments import Params
from .._data import column_type, is_in_memory, schema_or_source
from .._results import Commit
from .handle import TableHandle


class Columns(TableHandle):
    def add_column(
        self,
        name: str,
        type: Any,
        default: Any = None,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Add an optional column. Existing rows, and new rows that omit it, get `default`.

        `type` is a name such as "long" or "decimal(12, 2)", or a pyarrow, Polars or Python type.
        """
        return Commit(*self._writer(message, commit_key).add_column(name, column_type(type), default))

    def rename_column(
        self, old: str, new: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Rename a column. No data is rewritten."""
        return Commit(*self._writer(message, commit_key).rename_column(old, new))

    def drop_column(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Drop a column. Older versions keep it."""
        return Commit(*self._writer(message, commit_key).drop_column(name))

    def widen_column(
        self, name: str, type: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Change int to long, float to double, or a decimal to one with more digits."""
        return Commit(*self._writer(message, commit_key).widen_column(name, column_type(type)))

    def change_type(
        self,
        name: str,
        type: Any,
        using: str | None = None,
        *,
        params: Params = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Give a column any other type, in one commit that writes every row again.

        A value that would change is an error, unless `using` gives SQL that computes the new value
        from the old row, such as `"round(amount, 2)"`.
        """
        formula = args.optional_sql(using, params)
        return Commit(*self._writer(message, commit_key).change_type(name, column_type(type), formula))

    def make_optional(
        self, name: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Let a required column hold nulls."""
        return Commit(*self._writer(message, commit_key).make_optional(name))

    def merge_schema(
        self, schema_or_data: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Add the columns that the table lacks, and widen those that are too narrow. No rows are added.

        Floats for a column of integers are refused, unless they are in memory and all whole.
        """
        writer = self._writer(message, commit_key)
        return Commit(*writer.merge_schema(schema_or_source(schema_or_data), is_in_memory(schema_or_data)))
