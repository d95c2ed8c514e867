"""Finds a cache entry or has it made. Everything here blocks, and is called from the library's threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from asynceval.core.question import Source
from asynceval.media.cache import Cache, Pin
from asynceval.media.jobs import ClipsJob, Cut, FramesJob, Job, Output, Outputs, Table
from asynceval.media.packs import Pack, checksum, chunks, read_pack, seal

Runner = Callable[[Job, Outputs], Table]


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
            if clip is None:
                return None
            if self._verified.get(f"{name}.mp4") != _identity(clip):
                if checksum(clip.path, clip.path.stat().st_size) != pack.table["checksum"]:
                    return None
                self._verified[f"{name}.mp4"] = _identity(clip)
        return pack

    def add_frames(self, name: str, job: FramesJob, old: Pack | None, run: Runner) -> Pack:
        """An entry with all that `old` has and the job's views too."""
        draft = self._cache.draft(".frames")
        table = run(job, lambda _: self._output(draft))
        if old is not None:
            with self._cache.writing(), draft.path.open("ab") as file:
                shift = file.tell()
                file.writelines(chunks(old.pin.path, old.payload_size))
            table["images"] |= {key: [at + shift, *rest] for key, (at, *rest) in old.table["images"].items()}
            table["views"] |= old.table["views"]
            table["warnings"] = list(dict.fromkeys(old.table["warnings"] + table["warnings"]))
        return self._publish(name, draft, table)

    def cut_clips(self, source: Source, cuts: dict[str, Cut], run: Runner) -> dict[str, Pack | str]:
        """Each entry by its name, or why it could not be made. Those that the cache has are not cut again."""
        found: dict[str, Pack | str] = {name: pack for name in cuts if (pack := self.find(name))}
        drafts = {name: self._cache.draft(".mp4") for name in cuts if name not in found}
        if not drafts:
            return found
        names = list(drafts)
        job = ClipsJob(source, tuple(cuts[name].window for name in names), cuts[names[0]].rule)
        table = run(job, lambda number: self._output(drafts[names[number]]))
        for name, facts in zip(names, table["clips"], strict=True):
            failed = isinstance(facts, str)
            found[name] = (
                facts if failed else self._publish_clip(name, drafts[name], facts, table["warnings"])
            )
        return found

    def _publish_clip(self, name: str, clip: Pin, facts: Table, warnings: list[str]) -> Pack:
        draft = self._cache.draft(".clip")
        with self._cache.writing():
            draft.path.touch()
            size = clip.path.stat().st_size
            table = {
                "facts": facts,
                "warnings": warnings,
                "size": size,
                "checksum": checksum(clip.path, size),
            }
            self._verified[f"{name}.mp4"] = _identity(clip)
        self._cache.publish(clip, f"{name}.mp4")
        pack = self._publish(name, draft, table)
        pack.clip = clip
        return pack

    @contextmanager
    def _output(self, draft: Pin) -> Iterator[Output]:
        with self._cache.writing():
            file = draft.path.open("wb")
        try:
            yield _Draft(file, self._cache)
        finally:
            with self._cache.writing():
                file.close()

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
