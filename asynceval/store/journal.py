"""Appending to the journal so that neither a kill nor a full disk loses a paid reply."""

import os
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from asynceval.core.records import Record
from asynceval.store import lines

RESERVE_BYTES = 16 << 20
SYNC_SECONDS = 0.5


class Journal:
    """Holds back some disk space, and gives it up when the disk fills, for the replies still in flight."""

    def __init__(self, folder: Path, reserve: int = RESERVE_BYTES) -> None:
        self.path = folder / lines.JOURNAL
        self.fault: OSError | None = None
        """Set once a write has failed. Nothing more may be sent."""
        self.deleted = False
        self.rescued: Path | None = None
        """Where records went that the journal could not take at all."""
        self._reserve = folder / ".reserve"
        self._dirty = False
        _mend_tail(self.path)
        _allocate(self._reserve, reserve)
        self._file = self.path.open("ab", buffering=0)
        self._size = self.path.stat().st_size
        self._closed = threading.Event()
        self._syncer = threading.Thread(target=self._sync_until_closed, name="journal-sync", daemon=True)
        self._syncer.start()

    def append(self, record: Record) -> int:
        """Hands the record to the operating system and returns its offset."""
        line, offset = lines.encode(record), self._size
        if not self._write(line):
            with suppress(OSError):
                self._reserve.unlink()
            if not self._write(line):
                self._rescue(line)
        return offset

    def close(self) -> None:
        self._closed.set()
        self._syncer.join()
        self._sync()
        self._file.close()
        with suppress(OSError):
            self._reserve.unlink()

    def _write(self, line: bytes) -> bool:
        try:
            written = self._file.write(line)
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            self.fault = error
            with suppress(OSError):
                self._file.truncate(self._size)
            return False
        self._size += written
        self._dirty = True
        return True

    def _rescue(self, line: bytes) -> None:
        with suppress(OSError):
            if self.rescued is None:
                handle, name = tempfile.mkstemp(prefix="asynceval-rescued-", suffix=".jsonl")
                os.close(handle)
                self.rescued = Path(name)
            with self.rescued.open("ab") as file:
                file.write(line)

    def _sync_until_closed(self) -> None:
        while not self._closed.wait(SYNC_SECONDS):
            self._sync()
            with suppress(OSError):
                self.deleted = os.fstat(self._file.fileno()).st_nlink == 0 and not self.path.exists()

    def _sync(self) -> None:
        if self._dirty:
            self._dirty = False
            try:
                os.fsync(self._file.fileno())
            except OSError as error:
                self.fault = error


def _mend_tail(path: Path) -> None:
    """Finish a last line that lacks only its newline, and drop one that a kill tore."""
    with path.open("a+b") as file:
        start, tail = file.seek(0, os.SEEK_END), b""
        while start and b"\n" not in tail:
            step = min(start, 1 << 16)
            start = file.seek(start - step)
            tail = file.read(step) + tail
        last = tail.rpartition(b"\n")[2]
        if lines.decode(last) is not None:
            file.write(b"\n")
        elif last:
            file.truncate(start + len(tail) - len(last))


def _allocate(path: Path, size: int) -> None:
    try:
        with path.open("wb") as file:
            if hasattr(os, "posix_fallocate"):
                with suppress(OSError):  # Not every file system can; a full one fails below as well.
                    return os.posix_fallocate(file.fileno(), 0, size)
            file.write(os.urandom(size))  # Zeros take no room on a file system that compresses.
    except OSError:
        path.unlink(missing_ok=True)
        raise
