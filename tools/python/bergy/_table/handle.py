"""What every group of a table's methods shares."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _native
from .._data import library
from .._errors import InvalidInputError
from .._results import Column, Description

if TYPE_CHECKING:
    import pyarrow as pa


class TableHandle:
    def __init__(self, native: _native.Table, store: _native.Store | None, pinned: int | None = None) -> None:
        self._native = native
        self._store = store  # None inside a transaction
        self._pinned = pinned

    @property
    def name(self) -> str:
        """The name that the table had when this handle was made."""
        return self._native.name

    @property
    def schema(self) -> pa.Schema:
        """The columns as a pyarrow schema. `describe` gives them with no other library."""
        return library("pyarrow").schema(self._native.schema())

    def describe(self) -> Description:
        """The table's columns, keys, partitioning and size."""
        fields = self._native.describe()
        fields["columns"] = [Column(*column) for column in fields["columns"]]
        for kind in ("unique", "indexes"):
            fields[kind] = [tuple(columns) for columns in fields[kind]]
        fields["checks"] = dict(fields["checks"])
        return Description(**fields)

    def _writer(self, message: str | None, commit_key: str | None) -> _native.Table:
        if message is None and commit_key is None:
            return self._native
        if self._store is None:
            raise InvalidInputError(
                "a transaction has one message and one commit key. Give them to transaction()"
            )
        return self._native.labelled(message, commit_key)
