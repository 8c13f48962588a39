"""Friendly arguments, checked and turned into the plain values that the native module takes."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, SupportsFloat, TypeAlias

from ._errors import InvalidInputError

At: TypeAlias = int | str | datetime
"""A version, a tag, or a time (a datetime, or ISO text)."""

Span: TypeAlias = float | timedelta | str
"""Seconds, a timedelta, or text such as "30s"."""

Names: TypeAlias = str | Iterable[str]
Indexes: TypeAlias = str | Iterable[Names] | None
"""Each item is an index: a column, or a tuple of columns."""

Params: TypeAlias = Sequence[Any] | None
StrPath: TypeAlias = str | os.PathLike[str]
Sql: TypeAlias = tuple[str, list[Any]]


def count(name: str, value: int) -> int:
    """A whole number that is not negative."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    number = operator.index(value)
    if not 0 <= number < 2**64:
        raise InvalidInputError(f"{name} is {number}, but must be from 0 to 2**64 - 1")
    return number


def optional_count(name: str, value: int | None) -> int | None:
    return None if value is None else count(name, value)


def moment(at: At) -> At:
    if isinstance(at, str):
        return at
    if isinstance(at, datetime):
        # Without a zone it is local time, as everywhere in Python, so that datetime.now() means now.
        # The years 1 and 9999 cannot always be converted.
        inside = at if 1900 < at.year < 9000 else datetime(min(max(at.year, 1900), 9000), 1, 1)
        return max(inside.astimezone(timezone.utc), datetime.fromtimestamp(0, timezone.utc))
    if not hasattr(at, "__index__"):
        raise TypeError(f"expected a version (int), a tag (str) or a datetime, not {type(at).__name__}")
    return count("the version", at)


def optional_moment(at: At | None) -> At | None:
    return None if at is None else moment(at)


def size(name: str, value: int | str | None) -> int | str | None:
    """A number of bytes, or text such as "32MiB"."""
    return value if isinstance(value, str) else optional_count(name, value)


def span(name: str, value: Span | None) -> timedelta | str | None:
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, timedelta | SupportsFloat):
        raise TypeError(
            f'{name} must be seconds, a timedelta or text such as "30s", not {type(value).__name__}'
        )
    seconds = value.total_seconds() if isinstance(value, timedelta) else float(value)
    if not seconds >= 0:
        raise InvalidInputError(f"{name} is {value}, but must be zero or more")
    return timedelta(seconds=min(seconds, timedelta(days=365_000).total_seconds()))


def indexes(value: Indexes) -> list[list[str]]:
    return [names(columns) for columns in ([value] if isinstance(value, str) else value or [])]


def names(value: Names | None) -> list[str]:
    """One name, or several."""
    if value is None:
        return []
    return [value] if isinstance(value, str) else list(value)


def path(value: StrPath) -> str:
    """The path with a leading `~` expanded, unless a store or a file really has that name."""
    text = os.fspath(value)
    expanded = os.path.expanduser(text)  # noqa: PTH111 (Path's method raises for a name such as "~draft")
    if expanded == text or Path(text).is_file() or Path(text, "catalog.redb").is_file():
        return text
    return expanded


def paths(value: StrPath | Iterable[StrPath]) -> list[str]:
    """One path, or several."""
    return [path(value)] if isinstance(value, str | os.PathLike) else [path(item) for item in value]


def pairs(name: str, value: Mapping[str, Any] | None) -> list[tuple[str, Any]]:
    """The items of a dict whose keys are names."""
    if not isinstance(value, Mapping | None):
        raise TypeError(f"{name} must be a dict with a name for each key, not {type(value).__name__}")
    return [] if value is None else list(value.items())


def sql(text: str, params: Params) -> Sql:
    if not isinstance(text, str):
        raise TypeError(f'expected SQL text such as "id = ?", not {type(text).__name__}')
    if isinstance(params, str | bytes | Mapping | set) or not isinstance(params, Iterable | None):
        raise TypeError(f"params must be a list with a value for each ?, not {type(params).__name__}")
    return text, [] if params is None else list(params)


def quoted(column: str) -> str:
    """A column's name as SQL refers to it."""
    return '"' + column.replace('"', '""') + '"'


def optional_sql(text: str | None, params: Params) -> Sql | None:
    if text is None and params is not None and len(params):
        raise InvalidInputError("params were given with no filter to use them. Add where=")
    return None if text is None else sql(text, params)
