"""A merge that is being put together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from . import _arguments as args
from . import _native
from ._arguments import Params
from ._data import partial_source
from ._errors import InvalidInputError
from ._native import MergeAction
from ._results import Commit

Formulas: TypeAlias = Mapping[str, str | tuple[str, Sequence[Any]]]
Assignments: TypeAlias = tuple[list[tuple[str, Any]], list[tuple[str, args.Sql]]]
Clause: TypeAlias = tuple[MergeAction, args.Sql | None, Assignments | None]


def assignments(values: Mapping[str, Any] | None, values_sql: Formulas | None) -> Assignments:
    formulas = [
        (column, args.sql(*formula) if isinstance(formula, tuple) else args.sql(formula, None))
        for column, formula in args.pairs("values_sql", values_sql)
    ]
    return args.pairs("values", values), formulas


class Merge:
    """Changes to a table by the keys of a source, from `Table.merge`. Nothing happens until `execute`.

    Each row takes the first clause whose `where` is true, and is left alone if none is. In SQL, the
    table's row is `target` and the source's is `source`. Each method adds a clause and returns the merge.
    """

    def __init__(
        self,
        writer: Callable[[str | None, str | None], _native.Table],
        data: Any,
        on: list[str] | None,
        labels: tuple[str | None, str | None],
    ) -> None:
        self._writer = writer
        self._data = data
        self._on = on
        self._message, self._commit_key = labels
        self._clauses: list[Clause] = []
        self._is_spent = False

    def when_matched_update(
        self,
        where: str | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        values_sql: Formulas | None = None,
        params: Params = None,
    ) -> Merge:
        """Set the columns that the source has, or only those of `values` and `values_sql`.

        A row that would not change is not written.
        """
        return self._add(MergeAction.Update, where, params, values, values_sql)

    def when_matched_delete(self, where: str | None = None, *, params: Params = None) -> Merge:
        """Delete the table's row."""
        return self._add(MergeAction.Delete, where, params)

    def when_not_matched_insert(
        self,
        where: str | None = None,
        *,
        values: Mapping[str, Any] | None = None,
        values_sql: Formulas | None = None,
        params: Params = None,
    ) -> Merge:
        """Add a row of the source whose key the table lacks, or its key with `values` and `values_sql`."""
        return self._add(MergeAction.Insert, where, params, values, values_sql)

    def when_not_matched_by_source_delete(self, where: str | None = None, *, params: Params = None) -> Merge:
        """Delete a row of the table whose key the source lacks."""
        return self._add(MergeAction.DeleteUnmatched, where, params)

    def execute(self, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Run the merge, as one commit or one statement of the transaction."""
        # A stream that has been read would pass for an empty source, which a by-source clause acts on.
        if self._is_spent:
            raise InvalidInputError("this merge has read its source already. Begin another with merge()")
        writer = self._writer(
            self._message if message is None else message,
            self._commit_key if commit_key is None else commit_key,
        )
        self._is_spent = True
        return Commit(*writer.merge(partial_source(self._data, writer), self._on, self._clauses))

    def __repr__(self) -> str:
        return f"<bergy.Merge with {len(self._clauses)} clauses; execute() runs it>"

    def _add(
        self,
        action: MergeAction,
        where: str | None,
        params: Params,
        values: Mapping[str, Any] | None = None,
        values_sql: Formulas | None = None,
    ) -> Merge:
        given = None if values is None and values_sql is None else assignments(values, values_sql)
        self._clauses.append((action, args.optional_sql(where, params), given))
        return self
