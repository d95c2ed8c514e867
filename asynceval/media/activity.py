"""What the library is busy with, for the progress display."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from asynceval.core.question import Source


@dataclass(slots=True)
class Activity:
    """One kind of work, counted in source files. It is changed and read only on the event loop."""

    name: str
    under_way: int = 0
    _wanted: set[Source] = field(default_factory=set)
    _done: set[Source] = field(default_factory=set)

    @property
    def done(self) -> int:
        return len(self._done)

    @property
    def total(self) -> int:
        return len(self._wanted)

    def want(self, source: Source) -> None:
        self._wanted.add(source)

    def finish(self, source: Source) -> None:
        self._wanted.add(source)
        self._done.add(source)

    @contextmanager
    def working(self, source: Source) -> Iterator[None]:
        self._wanted.add(source)
        self._done.discard(source)
        self.under_way += 1
        try:
            yield
        finally:
            self.under_way -= 1
            self._done.add(source)
