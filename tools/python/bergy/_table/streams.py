"""Rows that come in one at a time, and changes that go out."""

from __future__ import annotations

from .. import _arguments as args
from .. import _native
from .._appender import Appender
from .._arguments import At, Names, Params, Span
from .._cursor import Cursor
from .._scan import Scan
from .handle import TableHandle


class Streams(TableHandle):
    def appender(
        self, max_delay: Span = 1.0, max_rows: int | None = None, *, message: str | None = None
    ) -> Appender:
        """Take rows one at a time. A commit begins when a row has waited `max_delay`, or at `max_rows`."""
        delay = args.span("max_delay", max_delay)
        if delay is None:
            raise TypeError('max_delay must be seconds, a timedelta or text such as "30s", not None')
        native = _native.Appender(
            self._writer(message, None), delay, args.optional_count("max_rows", max_rows)
        )
        return Appender(native, self._native)

    def changes(
        self,
        start: At,
        end: At | None = None,
        columns: Names | None = None,
        where: str | None = None,
        *,
        params: Params = None,
    ) -> Scan:
        """The rows added and removed after `start`, up to and including `end`, in commit order.

        They have two more columns, which `columns` and `where` can name: `_change_type` ("insert" or
        "delete"; an update is both) and `_commit_version`. If `start` is tagged, commits that have
        expired show as their net change.
        """
        native = self._native.changes(
            args.moment(start),
            args.optional_moment(end),
            None if columns is None else args.names(columns),
            args.optional_sql(where, params),
        )
        return Scan(native, limited=False)

    def cursor(self, name: str) -> Cursor:
        """The cursor of this name. If there is none, it is made at the newest version."""
        return Cursor(_native.FeedCursor(self._native, name))

    def cursors(self) -> dict[str, int]:
        """The version of each cursor."""
        return dict(_native.FeedCursor.all(self._native))
