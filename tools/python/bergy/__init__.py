"""Bergy: transactional tables in one directory, with history and no server.

Start with `bergy.open`. pyarrow, pandas and Polars are optional, and imported only when asked for.
"""

from . import _callbacks  # noqa: F401
from ._appender import Appender
from ._branch import BranchInfo, MergeConflict, Merged
from ._cursor import Cursor
from ._errors import (
    BusyError,
    ConflictError,
    ConstraintError,
    CorruptError,
    DiskFullError,
    Error,
    ExpiredError,
    ImportGuessWarning,
    InvalidInputError,
    IoError,
    NewerFormatError,
    NotFoundError,
    OutcomeUnknownError,
)
from ._merge import Merge
from ._native import VERSION as _VERSION
from ._results import (
    Column,
    Commit,
    Compacted,
    Damage,
    DamagedTable,
    Description,
    DiskUsage,
    History,
    HistoryEntry,
    Preview,
    Rescued,
    RescuedTable,
    TableChange,
    Vacuumed,
    Verified,
)
from ._scan import Scan
from ._store import Store, open, rescue
from ._table import Table
from ._transaction import Snapshot, Transaction

__version__: str = _VERSION

__all__ = [
    "Appender",
    "BranchInfo",
    "BusyError",
    "Column",
    "Commit",
    "Compacted",
    "ConflictError",
    "ConstraintError",
    "CorruptError",
    "Cursor",
    "Damage",
    "DamagedTable",
    "Description",
    "DiskFullError",
    "DiskUsage",
    "Error",
    "ExpiredError",
    "History",
    "HistoryEntry",
    "ImportGuessWarning",
    "InvalidInputError",
    "IoError",
    "Merge",
    "MergeConflict",
    "Merged",
    "NewerFormatError",
    "NotFoundError",
    "OutcomeUnknownError",
    "Preview",
    "Rescued",
    "RescuedTable",
    "Scan",
    "Snapshot",
    "Store",
    "Table",
    "TableChange",
    "Transaction",
    "Vacuumed",
    "Verified",
    "open",
    "rescue",
]

# Tracebacks then show the name to catch, not that of a private module.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
del _name
