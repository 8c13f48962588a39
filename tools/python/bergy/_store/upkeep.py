"""Looking after a store: its settings, maintenance, checks and backups."""

from __future__ import annotations

from datetime import timedelta

from .. import _arguments as args
from .._arguments import StrPath
from .._results import Compacted, Damage, DamagedTable, DiskUsage, Vacuumed, Verified
from .handle import StoreHandle


class Upkeep(StoreHandle):
    def config(self, table: str | None = None) -> dict[str, str]:
        """The stored settings of the store or of one table, which hold for every process."""
        return dict((self._native if table is None else self._native.table(table)).config())

    def set_config(self, key: str, value: str | int | timedelta, *, table: str | None = None) -> None:
        """Change a stored setting, such as "retention.age" to "30d", or "max-size" to "200MB".

        With `table`, it gives that table a retention of its own, which the value "default" takes away.
        """
        text = f"{value // timedelta(milliseconds=1)}ms" if isinstance(value, timedelta) else str(value)
        (self._native if table is None else self._native.table(table)).set_config(key, text)

    def disk_usage(self) -> DiskUsage:
        """What the store takes on the disk, and what holds those bytes."""
        (total, live, history, catalog, tags, readers, cursors, branches), tables = self._native.disk_usage()
        return DiskUsage(total, live, history, catalog, tags, readers, cursors, branches, dict(tables))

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

    def backup(self, dir: StrPath, *, update: bool = False) -> int:
        """Copy the store into `dir`, while others may write, and return the version that the copy has.

        With `update`, `dir` may be an earlier backup of this store, and only what is new is copied.
        """
        return self._native.backup(args.path(dir), update)
