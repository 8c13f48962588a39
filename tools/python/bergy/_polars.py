"""Polars frames in and out, and the part of a lazy query that the engine can do."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from . import _native
from ._arguments import Sql, quoted
from ._errors import InvalidInputError

_COMPARISONS = {"Eq": "=", "NotEq": "<>", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_NULL_TESTS = {"IsNull": "IS NULL", "IsNotNull": "IS NOT NULL"}
_BOUNDS = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}
_MAX_LIST = 1000


def frame(data: _native.Data) -> pl.DataFrame:
    return pl.DataFrame(data)


def check_types(schema: Mapping[str, Any]) -> None:
    """Refuse by name the columns that Arrow has no type for."""
    for name, dtype in schema.items():
        for leaf in _leaves(dtype):
            # Polars would export their addresses in memory.
            if leaf is pl.Object:
                raise InvalidInputError(f"column {name!r} holds Python objects. Cast it, or give to_dicts()")
            if leaf in (pl.Int128, pl.UInt128):
                raise InvalidInputError(
                    f"column {name!r} holds {leaf}, which no column type matches. "
                    "Cast it to pl.Int64 or pl.Decimal(38, 0) in the DataFrame"
                )


def _leaves(dtype: Any) -> Iterator[Any]:
    """The classes of the plain types within a type."""
    if isinstance(dtype, pl.List | pl.Array):
        yield from _leaves(dtype.inner)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _leaves(field.dtype)
    else:
        yield dtype if isinstance(dtype, type) else type(dtype)


def exportable(given: pl.DataFrame, table: _native.Table | None) -> Any:
    check_types(given.schema)
    untyped = [name for name, dtype in given.schema.items() if pl.Null in _leaves(dtype)]
    if not untyped:
        return given
    # The engine's Arrow refuses Polars' export of its Null type. pyarrow takes it, and exports it rightly.
    if table is None:
        if find_spec("pyarrow") is None:
            raise InvalidInputError(f"column {untyped[0]!r} holds only nulls, so it has no type. Give it one")
        return given.to_arrow()
    wanted = frame(table.schema()).schema
    # By position, since Polars reads a name such as "*" or "^a.*$" as a pattern.
    filled = (_fill(dtype, _named(wanted, name)) for name, dtype in given.schema.items())
    return given.select(pl.nth(index).cast(dtype) for index, dtype in enumerate(filled))


def _named(types: Mapping[str, Any], name: str) -> Any:
    """The type that has this name, or has it in another case."""
    if name in types:
        return types[name]
    return next((dtype for own, dtype in types.items() if own.lower() == name.lower()), None)


def _fill(dtype: Any, wanted: Any) -> Any:
    """`dtype`, with the type of `wanted` wherever it is Null."""
    if dtype == pl.Null:
        return pl.String if wanted is None else wanted
    if isinstance(dtype, pl.List | pl.Array) and pl.Null in _leaves(dtype):
        return pl.List(_fill(dtype.inner, wanted.inner if isinstance(wanted, pl.List) else None))
    if isinstance(dtype, pl.Struct):
        fields = wanted.to_schema() if isinstance(wanted, pl.Struct) else {}
        return pl.Struct({part.name: _fill(part.dtype, _named(fields, part.name)) for part in dtype.fields})
    return dtype


def lazy_frame(scan: _native.Scan, limited: bool) -> pl.LazyFrame:
    schema = frame(scan.schema()).schema

    def read(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        # Polars may ask for no column at all, but a frame without any would have no rows.
        wanted = schema.names() if columns is None else columns or schema.names()[:1]
        needed = list(dict.fromkeys(wanted + ([] if predicate is None else predicate.meta.root_names())))
        # A limit counts rows before the filter, so the two cannot both go down to the engine.
        pushed = None if predicate is None or limited or rows is not None else to_sql(predicate, schema)
        cursor = _cursor(scan, needed, pushed, None if limited else rows)
        while rows != 0 and (data := cursor.next()):
            batch = frame(data)
            if rows is not None:
                batch = batch.head(rows)
                rows -= batch.height
            # The engine's filter may be wider than the predicate, and Polars has the last word.
            yield (batch if predicate is None else batch.filter(predicate))[wanted]

    return register_io_source(read, schema=schema)


def to_sql(predicate: pl.Expr, schema: pl.Schema) -> Sql | None:
    """A filter that keeps at least the rows that the predicate keeps, or None."""
    try:
        node = json.loads(predicate.meta.serialize(format="json"))
    except pl.exceptions.PolarsError:
        return None
    return _translate(node, predicate, schema)


def _cursor(scan: _native.Scan, columns: list[str], pushed: Sql | None, rows: int | None) -> _native.Cursor:
    try:
        return (scan.narrow(columns, pushed, rows) or scan).cursor()
    except InvalidInputError:
        if pushed is None:
            raise
        # Beyond the engine's limits on a filter: Polars can still do it alone.
        return _cursor(scan, columns, None, rows)


def _translate(node: Any, expr: pl.Expr, schema: pl.Schema) -> Sql | None:
    """`node` is the serialized `expr`: it names the operations, and `expr` gives the values."""
    operands = expr.meta.pop()[::-1]
    match node:
        case {"BinaryExpr": {"left": left, "op": "And" | "Or" as op, "right": right}}:
            first, second = _translate(left, operands[0], schema), _translate(right, operands[1], schema)
            if first and second:
                return f"({first[0]} {op.upper()} {second[0]})", first[1] + second[1]
            return (first or second) if op == "And" else None
        case {"BinaryExpr": {"left": {"Column": name}, "op": op, "right": {"Literal": _}}} if (
            op in _COMPARISONS
        ):
            return _with_values(f"{quoted(name)} {_COMPARISONS[op]} ?", operands[1:], schema[name])
        case {"BinaryExpr": {"left": {"Literal": _}, "op": op, "right": {"Column": name}}} if (
            op in _COMPARISONS
        ):
            return _with_values(f"? {_COMPARISONS[op]} {quoted(name)}", operands[:1], schema[name])
        case {"Column": name}:
            return f"{quoted(name)} = ?", [True]
        case {"Function": {"input": [{"Column": name}, *rest], "function": {"Boolean": test}}}:
            if all("Literal" in operand for operand in rest):
                return _test(quoted(name), test, operands[1:], schema[name])
    return None


def _test(column: str, test: Any, operands: list[pl.Expr], dtype: pl.DataType) -> Sql | None:
    match test:
        case "IsNull" | "IsNotNull":
            return f"{column} {_NULL_TESTS[test]}", []
        case "Not" if dtype == pl.Boolean:
            return f"{column} = ?", [False]
        case {"IsBetween": {"closed": closed}} if closed in _BOUNDS:
            lower, upper = _BOUNDS[closed]
            return _with_values(f"({column} {lower} ? AND {column} {upper} ?)", operands, dtype)
        case {"IsIn": _}:
            listed = pl.select(operands[0]).to_series()
            values = _values(listed[0], dtype) if listed.dtype == pl.List and len(listed) == 1 else None
            if values and len(values) <= _MAX_LIST:
                return f"{column} IN ({', '.join('?' * len(values))})", values
    return None


def _with_values(text: str, literals: list[pl.Expr], dtype: pl.DataType) -> Sql | None:
    values = [value for literal in literals for value in _values(pl.select(literal).to_series(), dtype) or []]
    return (text, values) if len(values) == len(literals) else None


def _values(series: pl.Series | None, dtype: pl.DataType) -> list[Any] | None:
    """The values, if they are of the column's own type: then Polars and the engine compare alike."""
    if series is None or series.has_nulls():
        return None
    same = series.dtype == dtype or (series.dtype.is_signed_integer() and dtype.is_signed_integer())
    # Python's datetime would drop nanoseconds.
    in_nanoseconds = dtype == pl.Time or (isinstance(dtype, pl.Datetime) and dtype.time_unit == "ns")
    exact = not dtype.is_nested() and not in_nanoseconds
    return series.to_list() if same and exact else None
