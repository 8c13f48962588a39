"""A store's history, and its tags."""

from __future__ import annotations

from .. import _arguments as args
from .._arguments import At, Span
from .._results import Commit, History, history
from .handle import StoreHandle


class Versions(StoreHandle):
    def history(self, limit: int | None = None, *, maintenance: bool = False) -> History:
        """The retained versions, newest first; with `maintenance`, those too."""
        return history(self._native.history(args.optional_count("limit", limit), maintenance))

    def restore(
        self, to: At, table: str | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Make an old version current again, as a new commit: of one table, even a dropped one, or of all."""
        return Commit(*self._native.labelled(message, commit_key).restore(args.moment(to), table))

    def find_commit(self, key: str) -> Commit | None:
        """The commit that was made with this commit key, or None."""
        found = self._native.find_commit(key)
        return None if found is None else Commit(*found)

    def forget_commit_key(self, key: str) -> None:
        """Let a commit key be used again, as after its commit has been undone."""
        self._native.forget_commit_key(key)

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
