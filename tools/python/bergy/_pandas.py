"""pandas frames in and out."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._errors import InvalidInputError


def frame(rows: pa.Table, options: dict[str, Any]) -> pd.DataFrame:
    """pyarrow's conversion, but for the columns where it would change a value."""
    chosen = options.get("types_mapper") or (lambda _: None)
    exact = {
        index: column
        for index, column in enumerate(rows.columns)
        if chosen(column.type) is None and _changes_in_numpy(column)
    }
    for index in exact:
        rows = rows.set_column(index, rows.field(index).name, pa.nulls(rows.num_rows))
    if any(column.type == pa.int64() and column.null_count for column in rows.columns):
        options = {"types_mapper": {pa.int64(): pd.Int64Dtype()}.get, **options}
    result = rows.to_pandas(**options)
    for index, column in exact.items():
        if maps := pa.types.is_nested(column.type) and options.get("maps_as_pydicts"):
            result.isetitem(index, pd.Series(column.to_pylist(maps_as_pydicts=maps), dtype=object))
        else:
            result.isetitem(index, pd.arrays.ArrowExtensionArray(column))
    return result


def _changes_in_numpy(column: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(column.type):
        return _has_nan(column)  # It would come back as null.
    chunks = column.chunks or [pa.nulls(0, column.type)]
    return any(_changes_when_nested(child) for chunk in chunks for child in _children(chunk))


def _changes_when_nested(values: pa.Array) -> bool:
    kind = values.type
    if pa.types.is_integer(kind):
        return bool(values.null_count)  # They would all become floats.
    if pa.types.is_floating(kind):
        return bool(values.null_count) or _has_nan(values)
    if pa.types.is_timestamp(kind):
        return kind.unit == "ns" or kind.tz is not None  # It would become an int, or lose its zone.
    if pa.types.is_map(kind):
        return True  # Nothing in the cells would tell it from a list.
    if pa.types.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType):
        return True  # pyarrow cannot convert lists of them.
    return any(map(_changes_when_nested, _children(values)))


def _children(values: pa.Array) -> list[pa.Array]:
    if pa.types.is_map(values.type):
        return [values.keys, values.items]
    if pa.types.is_list(values.type):
        return [values.values]
    return list(values.flatten()) if pa.types.is_struct(values.type) else []


def _has_nan(floats: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.is_nan(floats)).as_py())


def exportable(given: pd.DataFrame, table: _native.Table | None) -> pa.Table:
    if given.columns.nlevels > 1:
        raise InvalidInputError("the DataFrame's columns have several levels. Give each column one name")
    # An index is data, unless it has no name and only numbers the rows.
    levels = [
        level
        for level, name in enumerate(given.index.names)
        if (given.index.get_level_values(level).dtype.kind not in "iu" if name is None else name not in given)
    ]
    given = given.reset_index(levels) if levels else given
    for name, dtype in given.dtypes.items():
        if isinstance(dtype, pd.PeriodDtype):
            raise InvalidInputError(f"column {name!r} holds periods. Convert it with to_timestamp()")
    # Nothing in a cell says that it is a map, so the table has to.
    fields = pa.schema(table.schema()) if table else []
    maps = [field for field in fields if pa.types.is_map(field.type) and field.name in given.columns]
    try:
        rest = given.drop(columns=[field.name for field in maps]) if maps else given
        rows = pa.Table.from_pandas(rest, preserve_index=False)
        if table is None:
            rows = _with_roomy_decimals(rows, rest)
        columns = [pa.array(given[field.name], field.type) for field in maps]
        return pa.table(rows.columns + columns, names=rows.column_names + [field.name for field in maps])
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cause = "; ".join(map(str, error.args))
        raise InvalidInputError(f"the DataFrame cannot be read: {cause}") from error


def _with_roomy_decimals(rows: pa.Table, given: pd.DataFrame) -> pa.Table:
    """pyarrow gives Decimal objects just the digits that they have, and later rows would not fit."""
    for index, (field, dtype) in enumerate(zip(rows.schema, given.dtypes, strict=True)):
        if pa.types.is_decimal(field.type) and not isinstance(dtype, pd.ArrowDtype):
            data = _native.Data.from_columns([(field.name, rows[index].to_pylist())], rows.num_rows, 0, None)
            rows = rows.set_column(index, field.name, pa.table(data)[0])
    return rows
