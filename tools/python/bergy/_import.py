"""The keywords of `Store.import_file`, which are the options of `bergy import`."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

from . import _arguments as args
from . import _native
from ._arguments import Names
from ._errors import ImportGuessWarning, InvalidInputError
from ._results import Commit, Preview


class ImportOptions(TypedDict, total=False):
    mode: str
    where: str | None
    on: Names | None
    keep: Literal["first", "last"] | None
    primary_key: Names | None
    partition_by: Names | None
    sort_by: Names | None
    merge_schema: bool
    format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int | None
    drop_line: int | Iterable[int] | None
    no_header: bool
    pad_rows: bool
    null: Names | None
    date_format: str | None
    type: Mapping[str, str] | None
    sheet: str | int | None
    commit_key: str | None
    message: str | None


def import_files(
    target: _native.Store | _native.Transaction, table: str, files: list[str], options: ImportOptions
) -> Commit:
    commit, notes = target.import_files(table, files, _checked(files, options))
    for note in notes:
        warnings.warn(note, ImportGuessWarning, stacklevel=3)
    return Commit(*commit)


def preview_files(store: _native.Store, table: str, files: list[str], options: ImportOptions) -> Preview:
    detected, columns, first_rows, rows, notes = store.preview_files(table, files, _checked(files, options))
    return Preview(detected, dict(columns), first_rows.to_pylist(), rows, notes)


def _checked(files: list[str], options: ImportOptions) -> dict[str, Any]:
    """Every option, in the one form that the native module takes."""
    known = ImportOptions.__annotations__
    for name in options:
        if name not in known:
            raise TypeError(f"import_file() has no option {name!r}. It has: {', '.join(known)}")
    if not files:
        raise InvalidInputError("there is no file to import")
    sheet = options.get("sheet")
    dropped = options.get("drop_line") or []
    lines = dropped if isinstance(dropped, Iterable) else [dropped]
    return {
        **dict.fromkeys(known),
        "mode": "append",
        "merge_schema": False,
        "no_header": False,
        "pad_rows": False,
        **options,
        "on": args.names(options.get("on")),
        "primary_key": args.names(options.get("primary_key")),
        "partition_by": args.names(options.get("partition_by")),
        "sort_by": args.names(options.get("sort_by")),
        "null": args.names(options.get("null")),
        "skip_rows": args.optional_count("skip_rows", options.get("skip_rows")),
        "drop_line": [args.count("drop_line", line) for line in lines],
        "type": args.pairs("type", options.get("type")),
        "sheet": None if sheet is None else str(sheet),
    }
