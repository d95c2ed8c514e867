"""Waiting for a coroutine from code that blocks, whether or not its thread has a running loop."""

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """On a loop of its own, since a notebook's is taken. KeyboardInterrupt cancels it."""
    loop = asyncio.new_event_loop()
    work = loop.create_task(coroutine)
    ended: Future[None] = Future()

    def drive() -> None:
        if not ended.set_running_or_notify_cancel():
            return
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([work]))
        finally:
            ended.set_result(None)

    try:
        threading.Thread(target=drive, name="asynceval").start()
        while not ended.done():
            wait([ended], timeout=0.2)  # On Windows an endless wait cannot be interrupted.
    except KeyboardInterrupt:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(work.cancel)
        if not ended.cancel():  # Which succeeds only if the thread has not begun.
            ended.result()
        raise
    return work.result()
