"""Writing one row at a time."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from . import _native
from ._data import is_column, source


class Appender:
    """Takes rows from any number of threads, and commits them in order. From `Table.appender`.

    A row is durable once a later `flush` or `close` has returned, or once `pending_rows` does not
    count it. Unless a commit fails, that is at most `max_delay` after its push, plus the time of the
    commit under way and of its own.

    - A commit that fails keeps its rows, and is tried again each second. The next call raises its
      error, unless it has gone through by then. It is never written twice.
    - A row that only the commit can refuse, as for a key that is taken, is left out while the others
      are written. The next call raises that error, and `refused` has the rows.
    - A push that raises has taken nothing.

    A `with` block closes it. So do closing the store, dropping it, and a normal exit of Python. In a
    forked child it takes no rows and writes nothing.
    """

    def __init__(self, native: _native.Appender, table: _native.Table) -> None:
        self._native = native
        self._table = table
        self._try_push = native.try_push
        self._close_at_exit = weakref.finalize(self, native.close)

    def push(self, data: Any) -> None:
        """Take one row as a dict, or a batch in any form that `Table.append` takes.

        It waits if a full buffer lies behind the commit that is under way.
        """
        if not self._try_push(data):
            self._native.push(source([data] if self._is_row(data) else data, self._table))

    def _is_row(self, data: Any) -> bool:
        """A dict of columns is a batch, unless the table has lists in one of those columns."""
        if not isinstance(data, Mapping):
            return False
        is_cell = (
            isinstance(value, bytearray | memoryview) or not is_column(value) for value in data.values()
        )
        if not data or any(is_cell):
            return True
        named = {str(name).lower() for name in data}
        columns = self._table.describe()["columns"]
        return any(name.lower() in named and "<" in kind for name, kind, *_ in columns)

    def flush(self) -> int:
        """Commit every row pushed so far, and return a version that has them all."""
        return self._native.flush()

    @property
    def pending_rows(self) -> int:
        """How many of the rows pushed are not yet durable. They are the newest."""
        return self._native.pending_rows()

    @property
    def refused(self) -> list[dict[str, Any]]:
        """The rows that were left out, as the last error of that kind reported."""
        return [row for data in self._native.refused() for row in data.to_pylist()]

    def close(self) -> None:
        """Flush, and take no more rows. If the commit fails, the rows are kept for another `close`."""
        self._native.close()
        self._close_at_exit.detach()

    def __enter__(self) -> Appender:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<bergy.Appender for {self._table.name!r}, with {self.pending_rows} rows pending>"
