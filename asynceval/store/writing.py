"""A run folder opened by its one writer."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from asynceval.core.errors import RunStopped, UsageError
from asynceval.core.records import AttemptRecord, Manifest, Record
from asynceval.store.journal import RESERVE_BYTES, Journal
from asynceval.store.lines import JOURNAL
from asynceval.store.manifest import MANIFEST, read_manifest, write_manifest
from asynceval.store.questions import merge_rows
from asynceval.store.reading import FolderView, RecordReader

_LOCK = ".lock"


class RunFolder(FolderView):
    def __init__(self, path: Path, journal: Journal) -> None:
        super().__init__(path)
        self._journal = journal
        self._reader = RecordReader(path)  # Now, in case the folder is deleted during the run.

    def describe(self, manifest: Manifest, rows: Iterable[dict[str, Any]]) -> None:
        with writable(self.path):
            if (self.path / MANIFEST).exists():
                manifest = manifest | {"created": read_manifest(self.path)["created"]}
            write_manifest(self.path, manifest)
            merge_rows(self.path, rows)

    def record(self, record: Record) -> None:
        self.history.apply(record, self._journal.append(record))

    def record_attempt(self, record: AttemptRecord) -> None:
        """Raises RunStopped if the reply might not be recorded. The request must then not be sent."""
        self.check_writable()
        self.record(record)
        if self._journal.fault:
            self.record(
                {
                    "type": "failure",
                    "time": record["time"],
                    "attempt": record["attempt"],
                    "role": record["role"],
                    "key": record["key"],
                    "question": record["question"],
                    "cause": "interrupted",
                    "message": "not sent: the journal could not be written",
                    "cost": 0.0,
                    "final": False,
                }
            )
            self.check_writable()

    def check_writable(self) -> None:
        journal = self._journal
        if journal.deleted:
            raise RunStopped(
                f"{self.path} was deleted during the run, so nothing more was sent. Start again."
            )
        if journal.fault is None:
            return
        steps = "Free some space" if journal.fault.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
        if journal.rescued:
            steps += f", append the paid replies in {journal.rescued} to the end of the journal"
        raise RunStopped(
            f"Cannot write to {journal.path}: {journal.fault.strerror}. "
            f"Nothing more was sent. {steps}, and then run the same command again."
        )


@contextmanager
def open_folder(path: Path, reserve: int = RESERVE_BYTES) -> Iterator[RunFolder]:
    with ExitStack() as stack:
        with writable(path):
            if not path.exists():
                stack.callback(_remove_if_unused, path)
            stack.enter_context(locked(path))
            journal = Journal(path, reserve)
        stack.callback(journal.close)
        yield stack.enter_context(closing(RunFolder(path, journal)))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = FileLock(path / _LOCK, timeout=0, thread_local=False)
    with writable(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"Another asynceval is writing to {path}. Wait for it, stop it, or choose another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()


def _remove_if_unused(path: Path) -> None:
    """A run that was refused leaves no folder behind."""
    with suppress(OSError):
        if (path / JOURNAL).stat().st_size == 0 and not (path / MANIFEST).exists():
            (path / JOURNAL).unlink()
            (path / _LOCK).unlink(missing_ok=True)
            path.rmdir()


@contextmanager
def writable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write to {path}: {error.strerror}. A run needs a writable folder with "
            f"{RESERVE_BYTES >> 20} MB to spare: mend this one, or choose another with --out."
        ) from error
