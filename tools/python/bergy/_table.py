"""A table: its reads, its writes and its schema changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _arguments as args
from . import _native
from ._arguments import At, Names, Params, StrPath
from ._data import column_type, library, schema_or_source, source
from ._display import printable, text_table
from ._errors import InvalidInputError
from ._results import Column, Commit, Compacted, Description, History, history
from ._scan import Scan

if TYPE_CHECKING:
    import pyarrow as pa


class Table:
    """A table of a `Store`, a `Transaction` or a `Snapshot`.

    A store's table follows the newest version, and each write is a commit. A transaction's stages
    its writes. A snapshot's only reads.

    - `data` is a pyarrow, Polars, pandas or DuckDB table, any Arrow stream, a dict of columns, or
      an iterable of dicts or of tables. Columns match by name.
    - `where` is an SQL condition, and `params` has a value for each `?` in it.
    - `at` is a version, a tag or a time.
    - `message` is kept in the history. A write with a `commit_key` happens once, even if it is repeated.
    """

    def __init__(self, native: _native.Table, store: _native.Store | None, pinned: int | None = None) -> None:
        self._native = native
        self._store = store  # None inside a transaction
        self._pinned = pinned

    @property
    def name(self) -> str:
        """The name that the table had when this handle was made."""
        return self._native.name

    @property
    def schema(self) -> pa.Schema:
        """The columns as a pyarrow schema. `describe` gives them with no other library."""
        return library("pyarrow").schema(self._native.schema())

    def describe(self) -> Description:
        """The table's columns, keys, partitioning and size."""
        fields = self._native.describe()
        fields["columns"] = [Column(*column) for column in fields["columns"]]
        return Description(**fields)

    def scan(
        self,
        columns: Names | None = None,
        where: str | None = None,
        at: At | None = None,
        limit: int | None = None,
        *,
        params: Params = None,
    ) -> Scan:
        """Describe a read. No rows are read until the `Scan` is."""
        native = self._native.scan(
            None if columns is None else args.names(columns),
            args.optional_sql(where, params),
            args.optional_moment(at),
            args.optional_count("limit", limit),
        )
        return Scan(native, limited=limit is not None)

    def get(self, *key: Any) -> dict[str, Any] | None:
        """The row with this primary key, or None. Give a value for each key column, or a tuple of them."""
        parts = key[0] if len(key) == 1 and isinstance(key[0], tuple | list) else key
        rows = self._native.get(list(parts)).to_pylist()
        return rows[0] if rows else None

    def count(self, where: str | None = None, at: At | None = None, *, params: Params = None) -> int:
        """The number of rows. With no filter this reads no data."""
        return self._native.count(args.optional_sql(where, params), args.optional_moment(at))

    def history(self, limit: int | None = None, *, maintenance: bool = False) -> History:
        """The retained versions that changed this table, newest first; with `maintenance`, those too."""
        return history(self._native.history(args.optional_count("limit", limit), maintenance))

    def changes(self, start: At, end: At | None = None) -> Scan:
        """The rows added and removed after `start`, up to and including `end`, in commit order.

        They have two more columns: `_change_type` ("insert" or "delete"; an update is both) and
        `_commit_version`.
        """
        return Scan(self._native.changes(args.moment(start), args.optional_moment(end)), limited=False)

    def append(self, data: Any, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Add rows."""
        return Commit(*self._writer(message, commit_key).append(source(data, self._native)))

    def overwrite(
        self,
        data: Any,
        where: str | None = None,
        *,
        params: Params = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Replace all rows, or those that match `where`. New rows must match it too."""
        condition = args.optional_sql(where, params)
        return Commit(*self._writer(message, commit_key).overwrite(source(data, self._native), condition))

    def overwrite_partitions(
        self, data: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Replace the partitions that the new rows fall in, and leave the others."""
        return Commit(*self._writer(message, commit_key).overwrite_partitions(source(data, self._native)))

    def upsert(
        self, data: Any, on: Names | None = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Add rows, each replacing the whole row with the same values in `on`, or the same primary key."""
        key = None if on is None else args.names(on)
        return Commit(*self._writer(message, commit_key).upsert(source(data, self._native), key))

    def delete(
        self, where: str, params: Params = None, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Remove the rows that match. To remove them all, say `delete("true")`."""
        return Commit(*self._writer(message, commit_key).delete(args.sql(where, params)))

    def update(
        self,
        values: Mapping[str, Any] | None = None,
        values_sql: Mapping[str, str | tuple[str, Sequence[Any]]] | None = None,
        where: str | None = None,
        *,
        params: Params = None,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Change the rows that match `where`, or all rows.

        `values` sets columns to Python values. `values_sql` sets them to SQL expressions of the old
        row, each as text or with params of its own: `{"n": "n + 1", "total": ("total * ?", [rate])}`.
        """
        if not values and not values_sql:
            raise InvalidInputError("the update sets no column. Give values or values_sql")
        formulas = [
            (column, args.sql(*formula) if isinstance(formula, tuple) else args.sql(formula, None))
            for column, formula in args.pairs("values_sql", values_sql)
        ]
        writer = self._writer(message, commit_key)
        return Commit(
            *writer.update(args.pairs("values", values), formulas, args.optional_sql(where, params))
        )

    def restore(self, to: At, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Make an old version's rows and columns current again, as a new commit."""
        return Commit(*self._writer(message, commit_key).restore(args.moment(to)))

    def compact(self) -> Compacted:
        """Merge the table into few files and drop its deleted rows. This also happens by itself."""
        return Compacted(*self._native.compact())

    def add_column(
        self,
        name: str,
        type: Any,
        default: Any = None,
        *,
        commit_key: str | None = None,
        message: str | None = None,
    ) -> Commit:
        """Add an optional column. Existing rows, and new rows that omit it, get `default`.

        `type` is a name such as "long" or "decimal(12, 2)", or a pyarrow, Polars or Python type.
        """
        return Commit(*self._writer(message, commit_key).add_column(name, column_type(type), default))

    def rename_column(
        self, old: str, new: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Rename a column. No data is rewritten."""
        return Commit(*self._writer(message, commit_key).rename_column(old, new))

    def drop_column(self, name: str, *, commit_key: str | None = None, message: str | None = None) -> Commit:
        """Drop a column. Older versions keep it."""
        return Commit(*self._writer(message, commit_key).drop_column(name))

    def widen_column(
        self, name: str, type: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Change int to long, float to double, or a decimal to one with more digits."""
        return Commit(*self._writer(message, commit_key).widen_column(name, column_type(type)))

    def make_optional(
        self, name: str, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Let a required column hold nulls."""
        return Commit(*self._writer(message, commit_key).make_optional(name))

    def merge_schema(
        self, schema_or_data: Any, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Add the columns that the table lacks, and widen those that are too narrow. No rows are added."""
        return Commit(*self._writer(message, commit_key).merge_schema(schema_or_source(schema_or_data)))

    def set_partitioning(
        self, partition_by: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Partition new rows in another way, such as `["day(ts)"]`, or with `[]` not at all."""
        return Commit(*self._writer(message, commit_key).set_partitioning(args.names(partition_by)))

    def set_sort_order(
        self, sort_by: Names, *, commit_key: str | None = None, message: str | None = None
    ) -> Commit:
        """Have compaction sort rows, such as by `["sensor", "ts DESC"]`, or with `[]` not at all."""
        return Commit(*self._writer(message, commit_key).set_sort_order(args.names(sort_by)))

    def export_iceberg(
        self, dir: StrPath, at: At | None = None, copy: bool = False, location: str | None = None
    ) -> str:
        """Write an Iceberg v2 table in `dir`, and return the path of its metadata file.

        It shares the store's data files and tags its version to keep them. With `copy` it stands
        alone. With `location` it also names its files by that URI, where `dir` will be uploaded.
        """
        if self._store is None:
            raise InvalidInputError(
                "a transaction's table cannot be exported. Commit, and export the store's"
            )
        moment = self._pinned if at is None else args.moment(at)
        return str(self._store.export_iceberg(self.describe().name, dir, moment, copy, location))

    def __repr__(self) -> str:
        about = self.describe()
        rows = [(c.name, c.type + " not null" * c.required, c.default or "") for c in about.columns]
        return f"{printable(_caption(about))}\n{text_table(('column', 'type', 'default'), rows)}"

    def _repr_html_(self) -> str:
        return self.scan()._html(_caption(self.describe()))

    def _writer(self, message: str | None, commit_key: str | None) -> _native.Table:
        if message is None and commit_key is None:
            return self._native
        if self._store is None:
            raise InvalidInputError(
                "a transaction has one message and one commit key. Give them to transaction()"
            )
        return self._native.labelled(message, commit_key)


def _caption(about: Description) -> str:
    parts = [f"Table {about.name!r} at version {about.version}", f"rows: {about.rows:,}"]
    layout = {
        "primary key": about.primary_key,
        "partitioned by": about.partition_by,
        "sorted by": about.sort_by,
    }
    return "; ".join(parts + [f"{label}: {', '.join(names)}" for label, names in layout.items() if names])
