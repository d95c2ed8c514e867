"""Lets long work in a library's threads end promptly when the library closes."""

import threading

from asynceval.core.errors import Halted

_thread = threading.local()


def heed(closing: threading.Event) -> None:
    """Called once by each of the library's threads."""
    _thread.closing = closing


def stop_if_closing() -> None:
    closing: threading.Event | None = getattr(_thread, "closing", None)
    if closing and closing.is_set():
        raise Halted
