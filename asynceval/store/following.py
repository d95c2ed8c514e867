"""Following a run folder while it grows, reading each line of its journal once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from asynceval.core.errors import UsageError
from asynceval.core.results import RunResults
from asynceval.store import lines
from asynceval.store.history import History
from asynceval.store.manifest import MANIFEST, read_manifest
from asynceval.store.questions import QUESTIONS, Entry, from_row, read_rows
from asynceval.store.reading import assemble

Stamp = tuple[int, int, int]


class Fold(Protocol):
    def apply(self, record: Any) -> None: ...


F = TypeVar("F", bound=Fold)


class Follower(Generic[F]):
    """Takes no lock and writes nothing. `fold` is given every record, beside the history."""

    def __init__(self, path: Path, new_fold: Callable[[], F]) -> None:
        self.path = path
        self.described: list[Stamp | None] = []
        """Changes whenever the manifest or the questions are written again."""
        self._new_fold = new_fold
        self._entries: dict[str, Entry] = {}
        self._results: RunResults | None = None
        self._start_over()

    def read(self) -> RunResults | None:
        """The same object until something changes. None while the run has not begun."""
        try:
            self.read_on()
            if self._history.invocation is None:
                return None
            # A writer stores questions before the invocation that selects them, so read in the other order.
            described = [_stamp(self.path / name) for name in (MANIFEST, QUESTIONS)]
        except OSError as error:
            raise UsageError(f"Cannot read {self.path}: {error.strerror}. Check its permissions.") from error
        if described != self.described:
            self._manifest = read_manifest(self.path)
            self._entries = {row["id"]: from_row(row) for row in read_rows(self.path)}
            self.described, self._results = described, None
        self._results = self._results or assemble(
            self.path, self._manifest, self._history, self._entries, None
        )
        return self._results

    def _start_over(self) -> None:
        self.fold = self._new_fold()
        self._history = History()
        self._results = None
        self._end, self._last_line = 0, b""

    def read_on(self) -> None:
        """Brings `fold` up to date, which is much less work than `read`. Raises OSError."""
        with (self.path / lines.JOURNAL).open("rb") as file:
            file.seek(self._end - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # Another journal has taken its place.
                self._start_over()
                file.seek(0)
            for line in file:
                record = lines.decode(line)
                if record is None and not line.endswith(b"\n"):
                    return  # It is still being written.
                if line.strip():
                    self._apply(record)
                self._end, self._last_line = self._end + len(line), line

    def _apply(self, record: Any) -> None:
        self._results = None
        try:
            self._history.apply(record, self._end)
            self.fold.apply(record)
        except (KeyError, TypeError, ValueError):
            self._history.damaged += 1


def _stamp(path: Path) -> Stamp | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
