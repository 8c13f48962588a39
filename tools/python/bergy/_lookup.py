"""What a store, a snapshot and a transaction have in common: tables by name."""

from __future__ import annotations

from abc import ABC, abstractmethod

from ._errors import NotFoundError
from ._table import Table


class TableLookup(ABC):
    # Python would otherwise iterate by asking for the tables 0, 1 and so on.
    __iter__ = None

    @abstractmethod
    def table(self, name: str) -> Table: ...

    def __getitem__(self, name: str) -> Table:
        return self.table(name)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        try:
            self.table(name)
        except NotFoundError:
            return False
        return True
