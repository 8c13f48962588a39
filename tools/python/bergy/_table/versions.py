"""Comparing a table's versions, and cloning one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _arguments as args
from .._arguments import At
from .._scan import Scan
from .handle import TableHandle

if TYPE_CHECKING:
    from typing_extensions import Self


class Versions(TableHandle):
    def diff(self, start: At, end: At | None = None) -> Scan:
        """The net change, by value, from `start` to `end`: each a version, a tag, a time, a branch or "main".

        The column `_change_type` says "insert" or "delete". With a primary key, a changed row is an
        "update_preimage" with its "update_postimage" next.
        """
        return Scan(self._native.diff(args.moment(start), args.optional_moment(end)), limited=False)

    def clone(
        self, name: str, at: At | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Self:
        """Create a table with this one's definition and rows, as they are or were. No data file is copied."""
        native = self._writer(message, commit_key).clone_as(name, args.optional_moment(at))
        # The engine's handle would give later writes this call's message.
        return type(self)(native if self._store is None else self._store.table(name), self._store)
