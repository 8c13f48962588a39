"""What the verbs return. Later releases may add fields, so read them by name."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from ._display import html_table, text_table


@dataclass(frozen=True, slots=True)
class Commit:
    """The outcome of a write.

    A write that changed nothing has the head's version, and a statement inside a transaction has
    the transaction's base. `repeated` says that the commit key had been used, so this is that first commit.
    `first_id` is the first automatic id that it gave out, if any. One write's ids are consecutive.
    """

    version: int
    rows_added: int
    rows_deleted: int
    repeated: bool
    first_id: int | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class TableChange:
    """What one commit did to one table. `operation` is a word such as "append" or "alter"."""

    table: str
    operation: str
    rows_added: int
    rows_deleted: int


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    """One version. `time` is what the writer's clock said, in UTC."""

    version: int
    time: datetime
    message: str | None
    commit_key: str | None
    changes: list[TableChange]


class History(list[HistoryEntry]):
    """A list of versions, newest first, that displays as a table."""

    _SHOWN = 50
    _HEADER = ("version", "time", "table", "operation", "added", "deleted", "message")

    def __repr__(self) -> str:
        return f"{self._caption()}\n{text_table(self._HEADER, self._rows())}"

    def _repr_html_(self) -> str:
        return html_table(self._caption(), self._HEADER, self._rows())

    def _caption(self) -> str:
        return f"versions: {len(self):,}" + (f" (the newest {self._SHOWN} shown)" * (len(self) > self._SHOWN))

    def _rows(self) -> list[tuple[Any, ...]]:
        return [
            (
                entry.version,
                f"{entry.time:%Y-%m-%d %H:%M:%S} UTC",
                change.table,
                change.operation,
                change.rows_added,
                change.rows_deleted,
                entry.message or "",
            )
            for entry in self[: self._SHOWN]
            for change in entry.changes
        ]


def history(entries: list[Any]) -> History:
    return History(
        HistoryEntry(version, time, message, key, [TableChange(*change) for change in changes])
        for version, time, message, key, changes in entries
    )


@dataclass(frozen=True, slots=True)
class Column:
    """A column of a table. `type` is a name such as "long" or "list<string>"; `default` is text."""

    name: str
    type: str
    required: bool
    default: str | None


@dataclass(frozen=True, slots=True)
class Description:
    """A table's definition, its size, and the last failure of automatic maintenance."""

    name: str
    version: int
    columns: list[Column]
    partition_by: list[str]
    primary_key: list[str]
    sort_by: list[str]
    rows: int
    deleted_rows: int
    partitions: int
    files: int
    log_extents: int
    bitmaps: int
    bytes: int
    maintenance_failure: str | None
    auto_id: str | None = None
    unique: list[tuple[str, ...]] = field(default_factory=list)
    indexes: list[tuple[str, ...]] = field(default_factory=list)
    checks: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Compacted:
    """How many pieces (files and extents of the log) there were before and after a compaction."""

    pieces_before: int
    pieces_after: int


@dataclass(frozen=True, slots=True)
class Vacuumed:
    """What a vacuum freed, and the bytes of old versions that it had to leave, by cause."""

    versions_expired: int
    files_removed: int
    bytes_freed: int
    held_by_tags: int
    held_by_readers: int
    held_by_retention: int
    held_by_cursors: int = 0
    held_by_branches: int = 0


@dataclass(frozen=True, slots=True)
class DiskUsage:
    """A store's bytes: in all, as live rows, as older versions and as catalog, and what keeps the history.

    `tables` has the live bytes of each table, by name. What only branches hold counts as history.
    """

    total: int
    live: int
    history: int
    catalog: int
    held_by_tags: int
    held_by_readers: int
    held_by_cursors: int
    held_by_branches: int
    tables: dict[str, int]


@dataclass(frozen=True, slots=True)
class DamagedTable:
    """A table that a damaged file belongs to, from the version `first` to `last`."""

    name: str
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Damage:
    """A damaged file, what is wrong with it, and what it touches."""

    file: Path
    problem: str
    tables: list[DamagedTable]


@dataclass(frozen=True, slots=True)
class Verified:
    """How much was checked, and the damage found. It is true if there is none."""

    files: int
    bytes: int
    damage: list[Damage]

    def __bool__(self) -> bool:
        return not self.damage


@dataclass(frozen=True, slots=True)
class RescuedTable:
    """How much of one table a rescue saved."""

    name: str
    rows_saved: int
    rows_lost: int


@dataclass(frozen=True, slots=True)
class Rescued:
    """The tables that a rescue wrote, and what stood in its way."""

    tables: list[RescuedTable]
    problems: list[str]


@dataclass(frozen=True, slots=True)
class Preview:
    """What an import would do: what it detected in each file, the columns' types, and the rows."""

    detected: list[str]
    columns: dict[str, str]
    first_rows: list[dict[str, Any]]
    rows: int
    warnings: list[str]
