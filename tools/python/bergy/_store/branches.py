"""Branches, and undoing a commit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _arguments as args
from .._arguments import At
from .._branch import BranchInfo, Merged, OnConflict, merged
from .._results import Commit
from .handle import StoreHandle

if TYPE_CHECKING:
    from typing_extensions import Self


class Branches(StoreHandle):
    @property
    def branch_name(self) -> str | None:
        """The branch that this store is on, or None for main."""
        return self._native.branch_name()

    def create_branch(
        self, name: str, at: At | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Self:
        """Begin a branch with every table as it is, or as it was at `at`. No data file is copied.

        The result is a store with every verb. Main sees its commits only once `merge_branch` publishes them.
        """
        native = self._native.labelled(message, commit_key)
        return type(self)(native.create_branch(name, args.optional_moment(at)))

    def branch(self, name: str) -> Self:
        """The branch of this name, or main for "main". Closing a branch does not close the store."""
        return type(self)(self._native.branch(name))

    def branches(self) -> dict[str, BranchInfo]:
        """The open branches, by name."""
        return {name: BranchInfo(fork, version) for name, fork, version in self._native.branches()}

    def drop_branch(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> None:
        """Discard a branch and its history. The next vacuum frees what only it held."""
        self._native.labelled(message, commit_key).drop_branch(name)

    def merge_branch(
        self,
        name: str,
        on_conflict: OnConflict = "fail",
        dry_run: bool = False,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Merged:
        """Apply a branch's net change to main in one commit, which also ends the branch.

        A row that both sides changed in different ways raises `ConflictError`, unless `on_conflict`
        names the side that wins. A dry run changes nothing, and lists every conflict.
        """
        return merged(self._native.labelled(message, commit_key).merge_branch(name, on_conflict, dry_run))

    def revert(self, version: At, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Undo one commit in all its tables, as a new commit. Later commits stay.

        It raises `ConflictError` if one of them changed the same rows or took their keys.
        """
        return Commit(*self._native.labelled(message, commit_key).revert(args.moment(version)))
