"""Keeps Python's cycle collector out of the way of a large run, and leaves it as it was found."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_RELAXED_THRESHOLD = 10_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes many small objects and no cycles; looking for cycles meanwhile doubles its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            _age_everything()
            gc.enable()


@contextmanager
def collector_relaxed() -> Iterator[None]:
    """At the default pace, requests in flight look long-lived, and set off walks over every question."""
    before = gc.get_threshold()
    raising = 0 < before[0] < _RELAXED_THRESHOLD  # Of runs that overlap, only the first restores it.
    if raising:
        gc.set_threshold(_RELAXED_THRESHOLD, *before[1:])
    try:
        yield
    finally:
        if raising:
            gc.set_threshold(*before)


def _age_everything() -> None:
    """Moves what was loaded to the oldest generation at once, which saves a walk for each generation."""
    if not gc.get_freeze_count():  # Thawing would undo a host program's own freeze.
        gc.freeze()
        gc.unfreeze()
