"""How a table's rows are laid out in files."""

from __future__ import annotations

from .. import _arguments as args
from .._arguments import Names
from .._results import Commit, Compacted
from .handle import TableHandle


class Layout(TableHandle):
    def set_partitioning(
        self, partition_by: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Partition new rows in another way, such as `["day(ts)"]`, or with `[]` not at all."""
        return Commit(*self._writer(message, commit_key).set_partitioning(args.names(partition_by)))

    def set_sort_order(
        self, sort_by: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Have compaction sort rows, such as by `["sensor", "ts DESC"]`, or with `[]` not at all."""
        return Commit(*self._writer(message, commit_key).set_sort_order(args.names(sort_by)))

    def compact(self) -> Compacted:
        """Merge the table into few files and drop its deleted rows. This also happens by itself."""
        return Compacted(*self._native.compact())
