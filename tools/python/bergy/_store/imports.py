"""Importing files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, overload

from .. import _arguments as args
from .._arguments import StrPath
from .._import import ImportOptions, import_files, preview_files
from .._results import Commit, Preview
from .handle import StoreHandle

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Imports(StoreHandle):
    @overload
    def import_file(
        self,
        table: str,
        file: StrPath | Iterable[StrPath],
        *,
        dry_run: Literal[False] = False,
        **options: Unpack[ImportOptions],
    ) -> Commit: ...

    @overload
    def import_file(
        self,
        table: str,
        file: StrPath | Iterable[StrPath],
        *,
        dry_run: Literal[True],
        **options: Unpack[ImportOptions],
    ) -> Preview: ...

    def import_file(
        self,
        table: str,
        file: StrPath | Iterable[StrPath],
        *,
        dry_run: bool = False,
        **options: Unpack[ImportOptions],
    ) -> Commit | Preview:
        """Import CSV, JSON, Parquet, Arrow or Excel files in one commit, creating the table if it is missing.

        A folder is imported whole, with its `key=value` folders as columns.

        The keywords are the options of `bergy import`: `mode` ("append", "overwrite",
        "overwrite-partitions", "upsert", "merge", "insert-missing" or "replace"), `where`, `on`, `keep`
        ("first" or "last"), `primary_key`, `partition_by`, `sort_by`, `merge_schema`, `commit_key` and
        `message`; and where detection needs help, `format`, `delimiter`, `decimal`, `encoding`,
        `skip_rows`, `drop_line`, `no_header`, `pad_rows`, `null`, `date_format`, `type` (a dict from
        column to type) and `sheet`.

        With `dry_run` it checks all the input, changes nothing, and returns a `Preview`.
        """
        run = preview_files if dry_run else import_files
        return run(self._native, table, args.paths(file), options)
