"""Changing a table's rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _arguments as args
from .._arguments import At, Names, Params
from .._data import source
from .._errors import InvalidInputError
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

    def delete(
        self, where: str, params: Params = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Remove the rows that match. To remove them all, say `delete("true")`."""
        return Commit(*self._writer(message, commit_key).delete(args.sql(where, params)))

    def update(
        self,
        values: Mapping[str, Any] | None = None,
        values_sql: Mapping[str, str | tuple[str, Sequence[Any]]] | None = None,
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
        formulas = [
            (column, args.sql(*formula) if isinstance(formula, tuple) else args.sql(formula, None))
            for column, formula in args.pairs("values_sql", values_sql)
        ]
        writer = self._writer(message, commit_key)
        return Commit(
            *writer.update(args.pairs("values", values), formulas, args.optional_sql(where, params))
        )

    def restore(self, to: At, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Make an old version's rows and columns current again, as a new commit."""
        return Commit(*self._writer(message, commit_key).restore(args.moment(to)))
