"""What every group of a store's methods shares."""

from __future__ import annotations

from pathlib import Path

from .. import _native


class StoreHandle:
    def __init__(self, native: _native.Store) -> None:
        self._native = native

    @property
    def path(self) -> Path:
        """The store's directory."""
        return self._native.path

    @property
    def version(self) -> int:
        """The newest version. That of an empty store is 0."""
        return self._native.version()
