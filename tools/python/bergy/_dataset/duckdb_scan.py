"""A table as DuckDB scans it.

DuckDB turns its filters into pyarrow's and never checks the rows again, so this mends the places
where its translation changes a filter's meaning.
"""

from __future__ import annotations

from datetime import date
from typing import Any

import pyarrow as pa

from .._errors import InvalidInputError
from . import Dataset, Filter
from .expression import AND, COMPARISONS, OR, Call, Constant, Field, Node
from .scanner import Columns, Scanner

_NANOS_PER_MICRO = 1000
_LARGEST = 2**63 - 1


class DuckDBDataset(Dataset):
    def scanner(
        self, columns: Columns = None, filter: Filter = None, batch_size: int | None = None, **_tuning: Any
    ) -> Scanner:
        names = self.schema.names if columns is None else list(columns)
        conditions = [self._mended(condition, names) for condition in self._with(filter)]
        return Scanner(self._reader, names, conditions, batch_size)

    def _mended(self, node: Node, columns: list[str]) -> Node:
        match node:
            case Constant(scalar) if scalar.as_py() is True:
                return self._at_most_nan(columns)
            case Call(function, arguments) if function in (AND, OR):
                return Call(function, [self._mended(argument, columns) for argument in arguments])
            case Call(function, [Field() as field, Constant(scalar)]) if function in COMPARISONS:
                if self._has_hidden_nanos(field):
                    return _in_micros(function, field, scalar)
            case Call("is_in", [Field() as field], options) if options:
                # DuckDB does check a list again, so one that is in doubt can be passed over.
                if _may_have_changed(options["value_set"].values, self._type(field)):
                    return Constant(pa.scalar(True))
        return node

    def _at_most_nan(self, columns: list[str]) -> Node:
        """DuckDB sends `x <= 'NaN'` as a bare `true`, which would keep the nulls and does not name x."""
        fields = [Field([name]) for name in columns]
        floats = [Call("is_valid", [field]) for field in fields if pa.types.is_floating(self._type(field))]
        if not floats:
            return Constant(pa.scalar(True))
        disagree: list[Node] = [Call(OR, [*floats]), Call("invert", [Call(AND, [*floats])])]
        if len(floats) > 1 and any(batch.num_rows for batch in self._reader.read([], disagree)):
            raise InvalidInputError(
                f"DuckDB does not say which float column of table {self._reader.table.name!r} is compared "
                "with NaN. For x <= 'NaN' write x IS NOT NULL"
            )
        return floats[0]

    def _has_hidden_nanos(self, field: Field) -> bool:
        """DuckDB has no nanoseconds with a time zone, and cuts them to microseconds, towards 1970."""
        kind = self._type(field)
        return bool(pa.types.is_timestamp(kind) and kind.unit == "ns" and kind.tz)

    def _type(self, field: Field) -> pa.DataType:
        return self._reader.stored.field(field.path[0]).type


def _may_have_changed(listed: pa.Array, column: pa.DataType) -> bool:
    """A list comes by way of Python's objects, which have no nanoseconds, no infinity and few years."""
    if pa.types.is_date(column):
        return listed.type != column or not {date.min, date.max}.isdisjoint(listed.to_pylist())
    return bool(pa.types.is_timestamp(column))


def _in_micros(function: str, field: Field, time: pa.Scalar) -> Node:
    """A comparison of the field, once cut to microseconds, with a whole microsecond."""

    def compared(function: str, nanos: int) -> Node:
        return Call(function, [field, Constant(pa.scalar(max(-_LARGEST, min(nanos, _LARGEST)), time.type))])

    nanos = time.value
    at_least = (
        compared("greater_equal", nanos) if nanos > 0 else compared("greater", nanos - _NANOS_PER_MICRO)
    )
    above = compared("greater", nanos) if nanos < 0 else compared("greater_equal", nanos + _NANOS_PER_MICRO)
    below = Call("invert", [at_least])
    at_most = Call("invert", [above])
    return {
        "greater_equal": at_least,
        "greater": above,
        "less": below,
        "less_equal": at_most,
        "equal": Call(AND, [at_least, at_most]),
        "not_equal": Call(OR, [below, above]),
    }[function]
