"""One exception class for each kind of error. Each kind has its own remedy."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


class Error(Exception):
    """The base of Bergy's exceptions. `file` is the file at fault, if there is one.

    It is raised as it is only for a fault in Bergy itself. Please report that.
    """

    file: Path | None = None


class ConflictError(Error):
    """Another commit broke an assumption, and nothing was written. Read again and retry.

    `table` is where, `assumption` is what was assumed, and `version` is the commit that broke it.
    """

    table: str
    assumption: str
    version: int


class ConstraintError(Error):
    """A row breaks a rule of the table, such as its primary key. Change the rows."""


class InvalidInputError(Error, ValueError):
    """An argument, a filter or the data is wrong. The message says how."""


class NotFoundError(Error, LookupError):
    """There is no such store, table, tag, version or file."""


class ExpiredError(Error):
    """That version is no longer kept. Tag the versions to keep, or raise the retention."""


class BusyError(Error):
    """Another process held a lock for too long. Try again, or raise `lock_timeout`."""


class CorruptError(Error):
    """A file is damaged. `Store.verify` finds all damage, and `bergy.rescue` saves what is left."""


class IoError(Error, OSError):
    """The operating system refused a read or a write. Nothing was committed."""


class DiskFullError(IoError):
    """The disk is full, and nothing was committed. `Store.vacuum` still works."""


class OutcomeUnknownError(Error):
    """The commit may or may not have happened. Repeat it with its commit key, or look at the history."""


class NewerFormatError(Error):
    """A newer release wrote this store. Upgrade Bergy."""


class ImportGuessWarning(UserWarning):
    """`Store.import_file` met something in a file that its owner should look at."""
