"""A stored place in a table's changes."""

from __future__ import annotations

from . import _arguments as args
from . import _native
from ._arguments import At, Names, Params
from ._scan import Scan


class Cursor:
    """A name for a version of one table, which keeps every later change readable. From `Table.cursor`.

    One from a transaction's table moves when the transaction commits, and the commit conflicts if
    anybody else has moved it. So changes written to another table in that transaction arrive exactly once.
    """

    def __init__(self, native: _native.FeedCursor) -> None:
        self._native = native

    @property
    def name(self) -> str:
        """Its name."""
        return self._native.name

    @property
    def version(self) -> int:
        """The last version whose changes it has passed."""
        return self._native.version()

    @property
    def missed(self) -> range:
        """The versions whose changes the size cap has taken. Reads fail until it advances to the last."""
        versions = self._native.missed()
        return range(0) if versions is None else range(versions[0], versions[1] + 1)

    def changes(
        self,
        end: At | None = None,
        columns: Names | None = None,
        where: str | None = None,
        *,
        params: Params = None,
    ) -> Scan:
        """`Table.changes` from its version, as that is when the rows are read. Reading does not move it."""
        names = None if columns is None else args.names(columns)
        native = self._native.changes(args.optional_moment(end), names, args.optional_sql(where, params))
        return Scan(native, limited=False)

    def advance(self, version: int) -> None:
        """Move it forward to `version`, and let go of the changes up to there."""
        self._native.advance(args.count("version", version))

    def delete(self) -> None:
        """Remove it, so that what it holds can expire."""
        self._native.delete()

    def __repr__(self) -> str:
        return f"<bergy.Cursor {self.name!r}>"
