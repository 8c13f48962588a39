"""Indexes and constraints that are added later."""

from __future__ import annotations

from typing import Any

from .. import _arguments as args
from .._arguments import Names
from .._results import Commit
from .handle import TableHandle


class Constraints(TableHandle):
    def add_index(
        self,
        columns: Names,
        unique: bool = False,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Add one index on these columns, unless the table has it. Filters with `=` and `IN` then use it.

        A `unique` one refuses two rows that are equal in them. A null equals nothing.
        """
        return Commit(*self._writer(message, commit_key).add_index(args.names(columns), unique))

    def drop_index(
        self, columns: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Drop every index on exactly these columns."""
        return Commit(*self._writer(message, commit_key).drop_index(args.names(columns)))

    def add_check(
        self, name: str, sql: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Add a condition, such as `"age >= 18"`, that no row may make false. Null passes."""
        return Commit(*self._writer(message, commit_key).add_check(name, sql))

    def drop_check(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Drop a check."""
        return Commit(*self._writer(message, commit_key).drop_check(name))

    def make_required(
        self, column: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Refuse null in a column, which must have none."""
        return Commit(*self._writer(message, commit_key).make_required(column))

    def set_default(
        self, column: str, value: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Set what later writes give a column that they omit. None removes the default. No row changes."""
        return Commit(*self._writer(message, commit_key).set_default(column, value))

    def set_primary_key(
        self, columns: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Give a table that has no primary key one. The rows must have no null and no repeat there."""
        return Commit(*self._writer(message, commit_key).set_primary_key(args.names(columns)))
