"""What the native module asks about threads."""

import threading


def on_main_thread() -> bool:
    """Asked anew each time, since a fork makes the forking thread the main one."""
    return threading.main_thread().ident == threading.get_ident()
