"""Opening a `Store`. Each module here has one group of its methods, as a base class."""

from __future__ import annotations

import warnings

from .. import _arguments as args
from .. import _native
from .._arguments import Span, StrPath
from .._results import Rescued, RescuedTable
from .branches import Branches
from .imports import Imports
from .tables import Tables
from .upkeep import Upkeep
from .versions import Versions


def open(
    path: StrPath,
    *,
    read_only: bool = False,
    must_exist: bool = False,
    exclusive: bool = False,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    memory_maps: bool = True,
    lock_timeout: Span | None = None,
    auto_maintenance: bool = True,
) -> Store:
    """Open the store in the directory `path`, creating it if it is missing.

    Args:
        path: The store's directory. A leading `~` is the home directory, as in every path.
        read_only: Refuse writes, and never create the store.
        must_exist: Raise `NotFoundError` rather than create the store.
        exclusive: Keep other processes out, for faster commits.
        memory_limit: Bytes for the engine's buffers and caches, or text such as "32MiB"; 256 MiB by default.
        threads: Threads for large reads and writes; one per core by default.
        memory_maps: Set it to False on removable media, where a failed mapped read kills the process.
        lock_timeout: How long to wait for another process before `BusyError`: seconds, or text such as "30s".
        auto_maintenance: Compact and vacuum in the background, and at close.
    """
    keywords = {
        "read_only": read_only,
        "must_exist": must_exist,
        "exclusive": exclusive,
        "memory_limit": args.size("memory_limit", memory_limit),
        "threads": args.optional_count("threads", threads),
        "memory_maps": memory_maps,
        "lock_timeout": args.span("lock_timeout", lock_timeout),
        "auto_maintenance": auto_maintenance,
    }
    native = _native.Store(args.path(path), keywords)
    for warning in native.warnings():
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return Store(native)


def rescue(path: StrPath, dir: StrPath) -> Rescued:
    """Copy all that can still be read from the damaged store at `path` into a new store in `dir`."""
    tables, problems = _native.Store.rescue(args.path(path), args.path(dir))
    return Rescued([RescuedTable(*table) for table in tables], problems)


class Store(Tables, Imports, Versions, Branches, Upkeep):
    """An open store, from `bergy.open`. Threads can share it, and a forked child can go on using it.

    A `with` block closes it. So does dropping it along with all its tables.
    """

    def close(self) -> None:
        """Do a little maintenance, and close the store and all its tables. On a branch it does nothing."""
        self._native.close()

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        branch = "" if self.branch_name is None else f", on branch {self.branch_name!r}"
        return f"<bergy.Store at {str(self.path)!r}{branch}>"
