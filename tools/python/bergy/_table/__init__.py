"""`Table`. Each module here has one group of its methods, as a base class."""

from __future__ import annotations

from .._display import printable, text_table
from .._results import Description
from .columns import Columns
from .constraints import Constraints
from .exports import Exports
from .layout import Layout
from .reads import Reads
from .streams import Streams
from .versions import Versions
from .writes import Writes


class Table(Reads, Writes, Streams, Versions, Columns, Constraints, Layout, Exports):
    """A table of a `Store`, a `Transaction` or a `Snapshot`.

    A store's table follows the newest version, and each write is a commit. A transaction's stages
    its writes. A snapshot's only reads.

    - `data` is a pyarrow, Polars, pandas or DuckDB table, any Arrow stream, a dict of columns, or
      an iterable of dicts or of tables. Columns match by name.
    - `where` is an SQL condition, and `params` has a value for each `?` in it.
    - `at` is a version, a tag or a time.
    - `message` is kept in the history. A write with a `commit_key` happens once, even if it is repeated.
    """

    def __repr__(self) -> str:
        about = self.describe()
        rows = [(c.name, c.type + " not null" * c.required, c.default or "") for c in about.columns]
        return f"{printable(_caption(about))}\n{text_table(('column', 'type', 'default'), rows)}"

    def _repr_html_(self) -> str:
        return self.scan()._html(_caption(self.describe()))


def _caption(about: Description) -> str:
    parts = [f"Table {about.name!r} at version {about.version}", f"rows: {about.rows:,}"]
    layout = {
        "primary key": about.primary_key,
        "partitioned by": about.partition_by,
        "sorted by": about.sort_by,
    }
    return "; ".join(parts + [f"{label}: {', '.join(names)}" for label, names in layout.items() if names])
