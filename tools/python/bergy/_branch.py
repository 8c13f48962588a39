"""What the verbs on branches return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from ._results import Commit
from ._scan import Scan

OnConflict = Literal["fail", "main", "branch"]


@dataclass(frozen=True, slots=True)
class BranchInfo:
    """An open branch: the version of main that it began from, and its own newest."""

    fork: int
    version: int


@dataclass(frozen=True, slots=True)
class MergeConflict:
    """A conflict in one table.

    `rows` has each of the `count` conflicting rows in every version, and its column `_side` says
    which: "base", "main" or "branch". A conflict over the table or a column has no rows.
    """

    table: str
    problem: str
    count: int
    rows: Scan | None


@dataclass(frozen=True, slots=True)
class Merged(Commit):
    """The commit of a merge, with the conflicts that a dry run found or the winning side settled."""

    conflicts: list[MergeConflict] = field(kw_only=True)


def merged(fields: tuple[Any, list[Any]]) -> Merged:
    commit, found = fields
    conflicts = [
        MergeConflict(table, problem, count, None if rows is None else Scan(rows, limited=False))
        for table, problem, count, rows in found
    ]
    return Merged(*commit, conflicts=conflicts)
