"""Beginning transactions and snapshots."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from .. import _arguments as args
from .._arguments import At
from .._errors import ConflictError, InvalidInputError
from .._transaction import Snapshot, Transaction
from .handle import StoreHandle

Isolation = Literal["serializable", "snapshot"]
_T = TypeVar("_T")


class Transactions(StoreHandle):
    def transaction(
        self,
        isolation: Isolation = "serializable",
        at: At | None = None,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Transaction:
        """Begin a transaction on the newest version, or on the older one `at`.

        At "serializable" it commits only if all that it read still holds. At "snapshot" only its
        writes are checked.
        """
        if isolation not in ("serializable", "snapshot"):
            raise InvalidInputError(
                f'{isolation!r} is not an isolation level. Use "serializable" or "snapshot"'
            )
        store = self._native.labelled(message, commit_key)
        return Transaction(store.begin(isolation == "serializable", args.optional_moment(at)), self._native)

    def transact(
        self,
        fn: Callable[[Transaction], _T],
        retries: int = 10,
        *,
        isolation: Isolation = "serializable",
        commit_key: str | None = None,
        message: str | None = None,
    ) -> _T:
        """Run `fn(tx)` in a transaction, commit, and return its result.

        After a conflict it runs again on the new version, up to `retries` times, so `fn` should do
        nothing outside the transaction that cannot be repeated.
        """
        retries = args.count("retries", retries)
        attempt = 0
        while True:
            started = time.monotonic()
            try:
                with self.transaction(isolation, commit_key=commit_key, message=message) as tx:
                    return fn(tx)
            except ConflictError:
                if attempt == retries:
                    raise
            attempt += 1
            # Rivals that start again together would collide again. The random module is left alone:
            # its sequence is the user's, and forked workers may share it.
            longest = min((time.monotonic() - started) * 2 ** min(attempt, 10), 1.0)
            time.sleep(longest * os.urandom(1)[0] / 255)

    def snapshot(self, at: At | None = None) -> Snapshot:
        """All tables at one version: the newest, or `at`."""
        return Snapshot(self._native.snapshot(args.optional_moment(at)), self._native)
