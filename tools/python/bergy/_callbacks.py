"""What the native module asks of Python.

Each of these may run other libraries' code. Here that happens inside one call, which is safe while the
interpreter exits. The package imports this module, so the native one never has to load any.
"""

import decimal  # noqa: F401
import threading
import uuid  # noqa: F401
from typing import Any


def on_main_thread() -> bool:
    """Asked anew each time, since a fork makes the forking thread the main one."""
    return threading.main_thread().ident == threading.get_ident()


def members(value: Any) -> list[object] | None:
    """The items of a list, tuple, set or range, or of a column of NumPy, pandas, Polars or pyarrow.

    A table iterates over its columns or their names, which nobody means.
    """
    if isinstance(value, str | dict) or hasattr(value, "columns"):
        return None
    try:
        len(value)
        items = iter(value)
    except TypeError:
        return None
    return list(items)


def pandas_timestamp(nanos: int, zone: str | None) -> object | None:
    """The one datetime that keeps nanoseconds, or None without pandas."""
    try:
        import pandas as pd
    except ImportError:
        return None
    timestamp: object = pd.Timestamp(nanos).tz_localize(zone)
    return timestamp
