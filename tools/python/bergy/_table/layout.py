"""How a table's rows are laid out in files, and how long they stay."""

from __future__ import annotations

from .. import _arguments as args
from .._arguments import Names, Span
from .._errors import InvalidInputError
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

    def set_expiry(
        self,
        column: str | None,
        age: Span | None = None,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Have the store delete rows whose time in `column` is older than `age`, or with None stop that.

        `age` is a timedelta, seconds, or text such as "30d". It is measured from the clock or from the
        table's newest time, whichever is earlier.
        """
        writer = self._writer(message, commit_key)
        span = args.span("age", age)
        if column is None:
            if span is not None:
                raise InvalidInputError("set_expiry(None) removes the expiry, and takes no age")
            return Commit(*writer.remove_expiry())
        if span is None:
            raise InvalidInputError(f'an expiry needs an age, as in set_expiry({column!r}, "30d")')
        return Commit(*writer.set_expiry(column, span))

    def compact(self) -> Compacted:
        """Merge the table into few files and drop its deleted rows. This also happens by itself."""
        return Compacted(*self._native.compact())
