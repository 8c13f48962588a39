"""pyarrow's expressions as trees, and back again with Bergy's order of floats."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from .. import _native
from .._errors import InvalidInputError

AND = "and_kleene"
OR = "or_kleene"
COMPARISONS = {
    "equal": "=",
    "not_equal": "<>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}


@dataclass
class Field:
    """A column, or with a longer path a field within it."""

    path: list[str]


@dataclass
class Constant:
    scalar: pa.Scalar


@dataclass
class Call:
    """A compute function. `AND` and `OR` take any number of arguments."""

    function: str
    arguments: list[Node]
    options: pa.StructScalar | None = None


Node: TypeAlias = Field | Constant | Call


def parse(expression: pc.Expression) -> Node:
    """An expression has no accessors, so this reads its pickled form.

    That is an IPC file of one row. The metadata lists the nodes in prefix order, and the columns
    hold the constants and the options.
    """
    if not isinstance(expression, pc.Expression):
        raise TypeError(f"expected a pyarrow Expression, not {type(expression).__name__}")
    try:
        _, (serialized,) = expression.__reduce__()
    except pa.ArrowNotImplementedError as error:
        raise InvalidInputError(f"{expression} must refer to each column by its name") from error
    values = pa.ipc.open_file(serialized).get_batch(0)
    tokens = iter(_native.schema_metadata(values.schema.serialize().to_pybytes()))
    open_calls = [Call("", [])]
    for kind, text in tokens:
        parent = open_calls[-1]
        match kind:
            case "literal":
                parent.arguments.append(Constant(values.column(int(text))[0]))
            case "field_ref":
                parent.arguments.append(Field([text]))
            case "nested_field_ref":
                parent.arguments.append(Field([next(tokens)[1] for _ in range(int(text))]))
            case "options":
                parent.options = values.column(int(text))[0]
            case "call":
                open_calls.append(Call(text, []))
            case "end":
                _attach(open_calls.pop(), open_calls[-1])
            case _:
                raise InvalidInputError(f"{expression} has a {kind!r}, which this release cannot read")
    return open_calls[0].arguments[0]


def _attach(call: Call, parent: Call) -> None:
    """Long chains of `AND` or `OR` are made flat, since they would overflow the stack of a recursion."""
    if call.function == parent.function and call.function in (AND, OR):
        parent.arguments += call.arguments
    else:
        parent.arguments.append(call)


def conjuncts(node: Node) -> list[Node]:
    """The conditions that must all hold."""
    return node.arguments if isinstance(node, Call) and node.function == AND else [node]


def columns_of(node: Node) -> Iterator[str]:
    if isinstance(node, Field):
        yield node.path[0]
    elif isinstance(node, Call):
        for argument in node.arguments:
            yield from columns_of(argument)


def type_of(expression: pc.Expression, schema: pa.Schema) -> pa.DataType:
    return ds.dataset([], schema=schema).scanner(columns={"value": expression}).projected_schema.types[0]


def build(node: Node, schema: pa.Schema) -> pc.Expression:
    """The tree as pyarrow runs it, except that NaN equals itself and is above every number."""
    if isinstance(node, Field):
        return pc.field(*node.path)
    if isinstance(node, Constant):
        return pc.scalar(node.scalar)
    arguments = [build(argument, schema) for argument in node.arguments]
    if node.function in (AND, OR):
        return _balanced(node.function, arguments)
    result = pc.Expression._call(node.function, arguments, _options(node))
    compares = node.function in COMPARISONS or node.function == "is_in"
    if not (compares and any(pa.types.is_floating(type_of(argument, schema)) for argument in arguments)):
        return result
    if node.options is not None:
        return result | _is_in_by_value(arguments[0], node.options["value_set"].values)
    nans = [pc.is_nan(argument) for argument in arguments]
    return pc.if_else(pc.Expression._call("or", nans), pc.Expression._call(node.function, nans), result)


def _balanced(function: str, arguments: list[pc.Expression]) -> pc.Expression:
    if len(arguments) == 1:
        return arguments[0]
    half = len(arguments) // 2
    halves = [_balanced(function, arguments[:half]), _balanced(function, arguments[half:])]
    return pc.Expression._call(function, halves)


def _is_in_by_value(floats: pc.Expression, listed: pa.Array) -> pc.Expression:
    """The matches that `is_in` misses because it compares bits: the other zero, and other NaNs."""
    values = listed.drop_null().to_pylist()
    has_zero = any(value == 0 for value in values)
    has_nan = any(value != value for value in values)
    return floats.is_valid() & (
        ((floats == 0) & pc.scalar(has_zero)) | (floats.is_nan() & pc.scalar(has_nan))
    )


def _options(call: Call) -> pc.FunctionOptions | None:
    if call.options is None:
        return None
    row = pa.record_batch([pa.repeat(call.options, 1)], names=[""])
    file = pa.BufferOutputStream()
    with pa.ipc.new_file(file, row.schema) as writer:
        writer.write_batch(row)
    return pc.FunctionOptions.deserialize(file.getvalue())
