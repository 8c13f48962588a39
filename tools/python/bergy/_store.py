"""Opening a store, and all that concerns the store as a whole."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from . import _arguments as args
from . import _native
from ._arguments import At, Names, Span, StrPath
from ._errors import ConflictError, InvalidInputError
from ._import import ImportOptions, import_file
from ._results import (
    Commit,
    Compacted,
    Damage,
    DamagedTable,
    History,
    Preview,
    Rescued,
    RescuedTable,
    Vacuumed,
    Verified,
    history,
)
from ._table import Table
from ._transaction import Snapshot, Transaction

if TYPE_CHECKING:
    from typing_extensions import Unpack

Isolation = Literal["serializable", "snapshot"]
_T = TypeVar("_T")


def open(
    path: StrPath,
    *,
    read_only: bool = False,
    must_exist: bool = False,
    exclusive: bool = False,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    memory_maps: bool = True,
    lock_timeout: Span | None = None,
    auto_maintenance: bool = True,
) -> Store:
    """Open the store in the directory `path`, creating it if it is missing.

    Args:
        path: The store's directory.
        read_only: Refuse writes, and never create the store.
        must_exist: Raise `NotFoundError` rather than create the store.
        exclusive: Keep other processes out, for faster commits.
        memory_limit: Bytes for the engine's buffers and caches, or text such as "32MiB"; 256 MiB by default.
        threads: Threads for large reads and writes; one per core by default.
        memory_maps: Set it to False on removable media, where a failed mapped read kills the process.
        lock_timeout: How long to wait for another process before `BusyError`: seconds, or text such as "30s".
        auto_maintenance: Compact and vacuum in the background, and at close.
    """
    keywords = {
        "read_only": read_only,
        "must_exist": must_exist,
        "exclusive": exclusive,
        "memory_limit": args.size("memory_limit", memory_limit),
        "threads": args.optional_count("threads", threads),
        "memory_maps": memory_maps,
        "lock_timeout": args.span("lock_timeout", lock_timeout),
        "auto_maintenance": auto_maintenance,
    }
    return Store(_native.Store(path, keywords))


def rescue(path: StrPath, dir: StrPath) -> Rescued:
    """Copy all that can still be read from the damaged store at `path` into a new store in `dir`."""
    tables, problems = _native.Store.rescue(path, dir)
    return Rescued([RescuedTable(*table) for table in tables], problems)


class Store:
    """An open store, from `bergy.open`. Threads can share it, and a forked child can go on using it.

    A `with` block closes it. So does dropping it along with all its tables.
    """

    def __init__(self, native: _native.Store) -> None:
        self._native = native

    @property
    def path(self) -> Path:
        """The store's directory."""
        return self._native.path

    @property
    def version(self) -> int:
        """The newest version. That of an empty store is 0."""
        return self._native.version()

    def close(self) -> None:
        """Do a little maintenance, and close the store and all its tables."""
        self._native.close()

    def create_table(
        self,
        name: str,
        schema_or_data: Any,
        partition_by: Names | None = None,
        primary_key: Names | None = None,
        exist_ok: bool = False,
        *,
        sort_by: Names | None = None,
        defaults: Mapping[str, Any] | None = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Table:
        """Create a table.

        Args:
            name: The table's name.
            schema_or_data: A pyarrow or Polars schema, or a dict like `{"id": "long not null", "n": int}`.
                Or data, as for `Table.append`: it gives the schema, and the same commit inserts it.
            partition_by: Columns, or `year`, `month`, `day` or `hour(col)`, `bucket(16, col)` or
                `truncate(4, col)`.
            primary_key: Columns whose values must be unique and not null.
            exist_ok: If the table exists, return it and insert nothing.
            sort_by: The order that compaction gives the rows, such as `["sensor", "ts DESC"]`.
            defaults: Values for the columns that a write omits.
            commit_key: Makes the commit happen once.
            message: Kept in the history.
        """
        try:
            with self.transaction(commit_key=commit_key, message=message) as tx:
                tx.create_table(
                    name,
                    schema_or_data,
                    partition_by,
                    primary_key,
                    exist_ok,
                    sort_by=sort_by,
                    defaults=defaults,
                )
        except ConflictError as conflict:
            if not (exist_ok and conflict.assumption == "NameFree"):
                raise
        return self.table(name)

    def table(self, name: str) -> Table:
        """The table of this name. If only one differs from it in case alone, that one."""
        return Table(self._native.table(name), self._native)

    def table_names(self) -> list[str]:
        """The names of all tables."""
        return self._native.table_names()

    def drop_table(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Drop a table. `restore` brings it back for as long as its versions are retained."""
        return Commit(*self._native.labelled(message, commit_key).drop_table(name))

    def rename_table(
        self, old: str, new: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Rename a table. Its handles keep working."""
        return Commit(*self._native.labelled(message, commit_key).rename_table(old, new))

    def restore(
        self, to: At, table: str | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Make an old version current again, as a new commit: of one table, even a dropped one, or of all."""
        return Commit(*self._native.labelled(message, commit_key).restore(args.moment(to), table))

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

        The keywords are the options of `bergy import`: `mode` ("append", "overwrite",
        "overwrite-partitions" or "upsert"), `where`, `on`, `primary_key`, `partition_by`, `sort_by`,
        `merge_schema`, `commit_key` and `message`; and where detection needs help, `format`,
        `delimiter`, `decimal`, `encoding`, `skip_rows`, `drop_line`, `no_header`, `null`,
        `date_format`, `type` (a dict from column to type) and `sheet`.

        With `dry_run` it checks all the input, changes nothing, and returns a `Preview`.
        """
        return import_file(self._native, table, file, dry_run, options)

    def transaction(
        self,
        isolation: Isolation = "serializable",
        at: At | None = None,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Transaction:
        """Begin a transaction on the newest version, or on the older one `at`.

        At "serializable" it commits only if all that it read still holds. At "snapshot" only its
        writes are checked.
        """
        if isolation not in ("serializable", "snapshot"):
            raise InvalidInputError(
                f'{isolation!r} is not an isolation level. Use "serializable" or "snapshot"'
            )
        store = self._native.labelled(message, commit_key)
        return Transaction(store.begin(isolation == "serializable", args.optional_moment(at)))

    def transact(
        self,
        fn: Callable[[Transaction], _T],
        retries: int = 10,
        *,
        isolation: Isolation = "serializable",
        commit_key: str | None = None,
        message: str | None = None,
    ) -> _T:
        """Run `fn(tx)` in a transaction, commit, and return its result.

        After a conflict it runs again on the new version, up to `retries` times, so `fn` should do
        nothing outside the transaction that cannot be repeated.
        """
        retries = args.count("retries", retries)
        attempt = 0
        while True:
            started = time.monotonic()
            try:
                with self.transaction(isolation, commit_key=commit_key, message=message) as tx:
                    return fn(tx)
            except ConflictError:
                if attempt == retries:
                    raise
            attempt += 1
            # Rivals that start again together would collide again. The random module is left alone:
            # its sequence is the user's, and forked workers may share it.
            longest = min((time.monotonic() - started) * 2 ** min(attempt, 10), 1.0)
            time.sleep(longest * os.urandom(1)[0] / 255)

    def snapshot(self, at: At | None = None) -> Snapshot:
        """All tables at one version: the newest, or `at`."""
        return Snapshot(self._native.snapshot(args.optional_moment(at)), self._native)

    def history(self, limit: int | None = None, *, maintenance: bool = False) -> History:
        """The retained versions, newest first; with `maintenance`, those too."""
        return history(self._native.history(args.optional_count("limit", limit), maintenance))

    def find_commit(self, key: str) -> Commit | None:
        """The commit that was made with this commit key, or None."""
        found = self._native.find_commit(key)
        return None if found is None else Commit(*found)

    def wait_for_commit(self, after: int, timeout: Span | None = None) -> int | None:
        """Wait until any process commits past the version `after`, and return the new version.

        After `timeout` seconds it returns None. Maintenance does not count.
        """
        return self._native.wait_for_commit(args.count("after", after), args.span("timeout", timeout))

    def tag(self, name: str, at: At | None = None, *, replace: bool = False) -> int:
        """Name a version, which is then never expired, and return its number."""
        return self._native.tag(name, args.optional_moment(at), replace)

    def delete_tag(self, name: str) -> None:
        """Remove a tag, so that its version can expire."""
        self._native.delete_tag(name)

    def tags(self) -> dict[str, int]:
        """The version of each tag."""
        return dict(self._native.tags())

    def config(self) -> dict[str, str]:
        """The stored settings, which hold for every process."""
        return dict(self._native.config())

    def set_config(self, key: str, value: str | int) -> None:
        """Change a stored setting, such as "retention.age" to "30d" or "forever"."""
        self._native.set_config(key, str(value))

    def compact(self) -> Compacted:
        """Compact every table. This also happens by itself."""
        return Compacted(*self._native.compact())

    def vacuum(
        self, older_than: timedelta | str | None = None, keep: int | None = None, *, dry_run: bool = False
    ) -> Vacuumed:
        """Expire old versions and free their space. This also happens by itself.

        A version goes if it is older than `older_than` (a timedelta, or text such as "7d") and not
        among a table's newest `keep` commits. Each defaults to the store's setting.
        """
        if not isinstance(older_than, timedelta | str | None):
            raise TypeError(
                f'older_than must be a timedelta or text such as "7d", not {type(older_than).__name__}'
            )
        age = args.span("older_than", older_than)
        return Vacuumed(*self._native.vacuum(age, args.optional_count("keep", keep), dry_run))

    def verify(self) -> Verified:
        """Check every checksum, count and reference. The result is true if it lists no damage."""
        files, size, damage = self._native.verify()
        found = [
            Damage(file, problem, [DamagedTable(*table) for table in tables])
            for file, problem, tables in damage
        ]
        return Verified(files, size, found)

    def backup(self, dir: StrPath) -> int:
        """Copy the store into `dir`, while others may write, and return the version that the copy has."""
        return self._native.backup(dir)

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<bergy.Store at {str(self.path)!r}>"
