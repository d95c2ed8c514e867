"""The cache folder: bounded in size, and shared by processes that may be killed at any time.

Entries lie in `entries/` and are only ever replaced whole. Each process has a folder in `live/`, with its
drafts and a hard link to every entry that it is using. So another process can evict or replace an entry
without harm, and no file has to stay open.
"""

import os
import shutil
import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue

from filelock import FileLock

from asynceval.core.errors import RunStopped


class Pin:
    """A private name for a file, removed once nothing refers to this object."""

    def __init__(self, path: Path, released: SimpleQueue[Path | None]) -> None:
        self.path = path
        # The last reference often goes on the event loop, which must not wait for the disk.
        weakref.finalize(self, released.put, path)


class Cache:
    def __init__(self, cache_dir: Path, limit_bytes: int) -> None:
        self._cache_dir, self._limit = cache_dir, limit_bytes
        self._entries = media_folder(cache_dir) / "entries"
        self._live = media_folder(cache_dir) / "live" / uuid.uuid4().hex
        self._alive: FileLock | None = None
        self._guard = threading.Lock()
        self._released: SimpleQueue[Path | None] = SimpleQueue()
        self._room = 0
        """Bytes that may be added before the folder is measured again."""

    def draft(self, suffix: str) -> Pin:
        with self._guard, self.writing():
            if self._alive is None:
                self._live.parent.mkdir(parents=True, exist_ok=True)
                _sweep_dead(self._live.parent)
                alive = FileLock(self._live.with_suffix(".lock"), thread_local=False)
                alive.acquire()
                self._alive = alive
                threading.Thread(target=self._remove_released, name="unpin", daemon=True).start()
            self._live.mkdir(parents=True, exist_ok=True)
        return Pin(self._live / f"{uuid.uuid4().hex}{suffix}", self._released)

    def pin(self, name: str) -> Pin | None:
        entry = self._entries / name
        pin = self.draft(entry.suffix)
        with self.writing():
            try:
                _link(entry, pin.path)
            except FileNotFoundError:
                return None
        with suppress(OSError):  # Many disks do not keep access times by themselves.
            os.utime(entry, ns=(time.time_ns(), entry.stat().st_mtime_ns))
        return pin

    def publish(self, draft: Pin, name: str) -> None:
        spare = self.draft(".tmp")
        with self.writing():
            self._entries.mkdir(parents=True, exist_ok=True)
            _link(draft.path, spare.path)
            with suppress(PermissionError):  # Windows will not replace a file that is being read.
                spare.path.replace(self._entries / name)
            size = draft.path.stat().st_size
        with self._guard:
            self._room -= size
            if self._room < 0:
                self._evict()

    def close(self) -> None:
        if self._alive is not None:
            self._released.put(None)
            shutil.rmtree(self._live, ignore_errors=True)
            self._alive.release()
            self._alive = None
            _remove(self._live.with_suffix(".lock"))
            self._evict()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise RunStopped(
                f"The frame cache in {self._cache_dir} was deleted during the run. Run the command again."
            ) from None
        except OSError as error:
            raise RunStopped(
                f"The frame cache in {self._cache_dir} cannot be written ({error.strerror or error}). "
                "Free some space, lower --cache-gb, or choose another folder with --cache-dir."
            ) from None

    def _remove_released(self) -> None:
        while path := self._released.get():
            _remove(path)

    def _evict(self) -> None:
        entries = _list(self._entries)
        total = sum(status.st_size for _, status in entries)
        if total > self._limit:
            for path, status in sorted(entries, key=lambda entry: entry[1].st_atime_ns):
                if total <= self._limit * 0.9:
                    break
                if status.st_nlink == 1 and _remove(path):  # Removing one in use would free nothing.
                    total -= status.st_size
        # Other processes add entries too, so look again well before the limit.
        self._room = min(self._limit - total, self._limit // 20)


def media_folder(cache_dir: Path) -> Path:
    return cache_dir.absolute() / "media"


def cache_usage(cache_dir: Path) -> tuple[int, int]:
    """The number of entries, and their bytes."""
    entries = _list(media_folder(cache_dir) / "entries")
    return len(entries), sum(status.st_size for _, status in entries)


def clear_cache(cache_dir: Path) -> int:
    """Returns the bytes of the entries removed. Runs under way keep what they are using."""
    folder = media_folder(cache_dir)
    _sweep_dead(folder / "live")
    for path, _ in _list(folder):
        _remove(path)
    return sum(status.st_size for path, status in _list(folder / "entries") if _remove(path))


def _list(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    with suppress(OSError):
        for path in folder.iterdir():
            with suppress(OSError):
                if path.is_file():
                    found.append((path, path.stat()))
    return found


def _sweep_dead(live: Path) -> None:
    """A process takes its lock before it makes its folder, and holds it until it ends."""
    for folder in live.glob("*"):
        if folder.is_dir():
            with suppress(OSError):  # The lock's Timeout is one.
                with FileLock(folder.with_suffix(".lock"), timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
                _remove(folder.with_suffix(".lock"))


def _link(existing: Path, new: Path) -> None:
    try:
        new.hardlink_to(existing)
    except OSError:  # FAT and some network disks have no hard links.
        shutil.copyfile(existing, new)


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:
        return False
    return True
