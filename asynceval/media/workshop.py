"""Finds a cache entry or has it made. Everything here blocks, and is called from the library's threads."""

from base64 import b64encode
from collections.abc import Callable
from typing import IO

from asynceval.media.cache import Cache, Pin
from asynceval.media.jobs import ClipJob, FramesJob, Job, Output, Table
from asynceval.media.packs import Pack, checksum, chunks, read_pack, seal

Runner = Callable[[Job, Output], Table]


class Workshop:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._verified: dict[str, tuple[int, int, int]] = {}

    def find(self, name: str) -> Pack | None:
        """None if the entry is missing or damaged."""
        pin = self._cache.pin(name)
        try:
            return self._read(name, pin) if pin else None
        except OSError:
            return None

    def _read(self, name: str, pin: Pin) -> Pack | None:
        pack = read_pack(pin, verify=self._verified.get(name) != _identity(pin))
        if pack is None:
            return None
        self._verified[name] = _identity(pin)
        if "facts" in pack.table:
            pack.clip = clip = self._cache.pin(f"{name}.mp4")
            if clip is None or checksum(clip.path, clip.path.stat().st_size) != pack.table["checksum"]:
                return None
        return pack

    def add_frames(self, name: str, job: FramesJob, old: Pack | None, run: Runner) -> Pack:
        """An entry with all that `old` has and the job's views too."""
        draft = self._cache.draft(".frames")
        with self._cache.writing(), draft.path.open("wb") as file:
            table = run(job, _Draft(file, self._cache))
            if old is not None:
                shift = file.tell()
                file.writelines(chunks(old.pin.path, old.payload_size))
                table["images"] |= {
                    key: [at + shift, *rest] for key, (at, *rest) in old.table["images"].items()
                }
                table["views"] |= old.table["views"]
                table["warnings"] = list(dict.fromkeys(old.table["warnings"] + table["warnings"]))
        return self._publish(name, draft, table)

    def cut_clip(self, name: str, job: ClipJob, run: Runner) -> Pack:
        clip, draft = self._cache.draft(".mp4"), self._cache.draft(".clip")
        with self._cache.writing():
            with clip.path.open("wb") as file:
                table = run(job, _Draft(file, self._cache))
                file.truncate(table["size"])
            with draft.path.open("wb") as file:
                file.writelines(map(b64encode, chunks(clip.path, table["size"])))
            table["checksum"] = checksum(clip.path, table["size"])
        self._cache.publish(clip, f"{name}.mp4")
        pack = self._publish(name, draft, table)
        pack.clip = clip
        return pack

    def _publish(self, name: str, draft: Pin, table: Table) -> Pack:
        # Nothing is synced: an entry torn by a power cut fails its checksum and is made again.
        with self._cache.writing():
            pack = seal(draft, table)
            self._verified[name] = _identity(draft)
        self._cache.publish(draft, name)
        return pack


class _Draft:
    """A job's output. It keeps a full disk from being blamed on the video."""

    def __init__(self, file: IO[bytes], cache: Cache) -> None:
        self._file, self._cache = file, cache

    def write(self, data: bytes, /) -> int:
        with self._cache.writing():
            return self._file.write(data)

    def seek(self, offset: int, whence: int = 0, /) -> int:
        with self._cache.writing():
            return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()


def _identity(pin: Pin) -> tuple[int, int, int]:
    status = pin.path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
