"""The conditions that the engine can apply with exactly their meaning, as SQL with parameters."""

from __future__ import annotations

import math
from typing import Any

import pyarrow as pa

from .._arguments import Sql, quoted
from .expression import AND, COMPARISONS, OR, Call, Constant, Field, Node

_CONNECTIVES = {AND: " AND ", OR: " OR "}
_MATCH_NULLS = 0
"""The `null_matching_behavior` of `is_in` by which a null matches a null in the list, and nothing else."""


class _InexactError(Exception):
    """The engine has no exact equivalent."""


def to_sql(condition: Node, schema: pa.Schema) -> Sql | None:
    """SQL that is true, false or null just where the condition is, or None."""
    try:
        return _translate(condition, schema)
    except _InexactError:
        return None


def joined(function: str, parts: list[Sql]) -> Sql:
    text = _CONNECTIVES[function].join(text for text, _ in parts)
    return f"({text})", [value for _, values in parts for value in values]


def _translate(node: Node, schema: pa.Schema) -> Sql:
    match node:
        case Constant(scalar) if pa.types.is_boolean(scalar.type) and scalar.is_valid:
            return "(true)" if scalar.as_py() else "(false)", []
        case Field([name]) if pa.types.is_boolean(schema.field(name).type):
            return f"{quoted(name)} = ?", [True]
        case Call(function, arguments) if function in _CONNECTIVES:
            return joined(function, [_translate(argument, schema) for argument in arguments])
        case Call("invert", [argument]):
            text, values = _translate(argument, schema)
            return f"(NOT ({text}))", values
        case Call(function, [Field([name]), Constant(scalar)]) if function in COMPARISONS:
            return f"{quoted(name)} {COMPARISONS[function]} ?", [_value(scalar, schema.field(name).type)]
        case Call(function, [Constant(scalar), Field([name])]) if function in COMPARISONS:
            return f"? {COMPARISONS[function]} {quoted(name)}", [_value(scalar, schema.field(name).type)]
        case Call("is_valid", [Field([name])]):
            return f"{quoted(name)} IS NOT NULL", []
        case Call("is_null", [Field([name])], options) if not (options and options["nan_is_null"].as_py()):
            return f"{quoted(name)} IS NULL", []
        case Call("is_nan", [Field([name])]) if pa.types.is_floating(schema.field(name).type):
            return f"{quoted(name)} = ?", [math.nan]
        case Call("is_in", [Field([name])], options) if options:
            return _is_in(schema.field(name), options)
    raise _InexactError


def _is_in(column: pa.Field, options: pa.StructScalar) -> Sql:
    listed = options["value_set"].values
    values = [_value(scalar, column.type) for scalar in listed.drop_null()]
    if not values or options["null_matching_behavior"].as_py() != _MATCH_NULLS:
        raise _InexactError
    # Unlike SQL's IN, `is_in` is never null.
    name = quoted(column.name)
    nulls = f"OR {name} IS NULL" if listed.null_count else f"AND {name} IS NOT NULL"
    return f"({name} IN ({', '.join('?' * len(values))}) {nulls})", values


def _value(scalar: pa.Scalar, column: pa.DataType) -> Any:
    """The scalar as a Python value, if the column's type holds it unchanged."""
    if not scalar.is_valid or pa.types.is_nested(column) or not _same_kind(scalar.type, column):
        raise _InexactError
    try:
        fitted = scalar if scalar.type == column else scalar.cast(column)
        value = fitted.as_py()
    except (pa.ArrowException, OverflowError, ValueError):
        # It is beyond the range of the column's type, or of Python's.
        raise _InexactError from None
    # A cast between floats rounds without complaint.
    if pa.types.is_floating(column) and value != scalar.as_py() and not math.isnan(value):
        raise _InexactError
    return value


def _same_kind(given: pa.DataType, column: pa.DataType) -> bool:
    types = pa.types
    if types.is_timestamp(given) and types.is_timestamp(column):
        return (given.tz is None) == (column.tz is None)
    if types.is_integer(given):
        return bool(types.is_integer(column) or types.is_floating(column) or types.is_decimal(column))
    if types.is_binary(given):
        return bool(types.is_binary(column) or types.is_fixed_size_binary(column))
    return given == column or any(
        kind(given) and kind(column) for kind in (types.is_floating, types.is_decimal)
    )
