"""Changing a table's rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _arguments as args
from .._arguments import At, Names, Params
from .._data import source
from .._errors import InvalidInputError
from .._merge import Formulas, Merge, assignments
from .._results import Commit
from .handle import TableHandle


class Writes(TableHandle):
    def append(self, data: Any, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Add rows."""
        return Commit(*self._writer(message, commit_key).append(source(data, self._native)))

    def overwrite(
        self,
        data: Any,
        where: str | None = None,
        *,
        params: Params = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Replace all rows, or those that match `where`. New rows must match it too."""
        condition = args.optional_sql(where, params)
        return Commit(*self._writer(message, commit_key).overwrite(source(data, self._native), condition))

    def overwrite_partitions(
        self, data: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Replace the partitions that the new rows fall in, and leave the others."""
        return Commit(*self._writer(message, commit_key).overwrite_partitions(source(data, self._native)))

    def upsert(
        self, data: Any, on: Names | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Add rows, each replacing the whole row with the same values in `on`, or the same primary key."""
        key = None if on is None else args.names(on)
        return Commit(*self._writer(message, commit_key).upsert(source(data, self._native), key))

    def merge(
        self, data: Any, on: Names | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Merge:
        """Begin a merge of `data`, whose rows match the table's by `on` or by the primary key.

        `data` needs only the key and the columns that change. Add clauses, then call `execute`:

            t.merge(data).when_matched_update("source.ts > target.ts").when_not_matched_insert().execute()
        """
        return Merge(self._writer, data, None if on is None else args.names(on), (message, commit_key))

    def replace(self, data: Any, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Replace all rows, and the columns by those of `data`.

        It stays the same table, with its history, change feed, cursors, key and layout.
        """
        return Commit(*self._writer(message, commit_key).replace(source(data)))

    def delete(
        self, where: str, params: Params = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Remove the rows that match. To remove them all, say `delete("true")`."""
        return Commit(*self._writer(message, commit_key).delete(args.sql(where, params)))

    def update(
        self,
        values: Mapping[str, Any] | None = None,
        values_sql: Formulas | None = None,
        where: str | None = None,
        *,
        params: Params = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Change the rows that match `where`, or all rows.

        `values` sets columns to Python values. `values_sql` sets them to SQL expressions of the old
        row, each as text or with params of its own: `{"n": "n + 1", "total": ("total * ?", [rate])}`.
        """
        if not values and not values_sql:
            raise InvalidInputError("the update sets no column. Give values or values_sql")
        writer = self._writer(message, commit_key)
        return Commit(*writer.update(*assignments(values, values_sql), args.optional_sql(where, params)))

    def restore(self, to: At, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Make an old version's rows and columns current again, as a new commit."""
        return Commit(*self._writer(message, commit_key).restore(args.moment(to)))
