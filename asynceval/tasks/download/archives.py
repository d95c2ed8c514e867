"""Reading single members of a zip or tar on the hub by byte range, without fetching the archive."""

import io
import re
import tarfile
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import IO, Any, NamedTuple

from tenacity import retry, retry_if_exception, stop_after_attempt

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.text import printable
from asynceval.tasks.download.hub import Snapshot, remember, remembered

BLOCK = 16_000_000
MIN_READ = 4096


class Member(NamedTuple):
    name: str
    size: int
    start: int
    stop: int
    """The stretch of the archive that holds it."""


MemberReader = Callable[[Member], Iterator[bytes]]


def _cut_off(error: BaseException) -> bool:
    """The client retries a request that fails to start, but not a body that breaks off."""
    return type(error).__name__ in ("RemoteProtocolError", "ReadError", "ReadTimeout")


@dataclass(frozen=True)
class Archive:
    snapshot: Snapshot
    parts: tuple[str, ...]
    """One file, or the pieces of one that was split."""
    fetch_whole: Callable[[str], None]

    @property
    def name(self) -> str:
        return _whole_name(self.parts[0])

    def members(self, announce: Callable[[str], None]) -> list[Member]:
        """Regular files only. The list is kept, since reading it from a tar takes a request a member."""
        kept = self.snapshot.folder / ".archives" / f"{digest(self.name)}.json"
        if (known := remembered(kept)) is None:
            announce(f"Reading the list of files in {printable(self.name)}.")
            with self._open(()) as file:
                known = _zip_members(file) if self.name.endswith(".zip") else _tar_members(file)
            remember(kept, [list(member) for member in known])
        return [Member(*member) for member in known]

    @contextmanager
    def reader(self, wanted: list[Member]) -> Iterator[MemberReader]:
        with self._open(sorted(wanted, key=lambda member: member.start)) as file:
            yield partial(_chunks, file, zipfile.ZipFile(file) if self.name.endswith(".zip") else None)

    @contextmanager
    def _open(self, wanted: Iterable[Member]) -> Iterator[IO[bytes]]:
        sizes = [self.snapshot.sizes[part] for part in self.parts]
        remote = _RemoteFile(self._read, sizes, wanted)
        try:
            with io.BufferedReader(remote, buffer_size=512) as file:
                yield file
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, NotImplementedError) as error:
            if remote.failure:  # zipfile reports any OSError as a bad zip.
                raise remote.failure from None
            raise UsageError(
                f"{self.name} in {self.snapshot.repository} cannot be unpacked ({printable(str(error))}). "
                "Try again, or fetch the data set yourself and point --data at it."
            ) from error

    @retry(retry=retry_if_exception(_cut_off), stop=stop_after_attempt(4), reraise=True)
    def _read(self, part: int, start: int, stop: int) -> bytes:
        while (content := self.snapshot.read(self.parts[part], start, stop)) is None:
            self.fetch_whole(self.parts[part])
        return content


def find_archives(
    snapshot: Snapshot, patterns: Iterable[str], fetch_whole: Callable[[str], None]
) -> list[Archive]:
    parts: dict[str, list[str]] = {}
    for name in snapshot.matching(*patterns):
        parts.setdefault(_whole_name(name), []).append(name)
    return [Archive(snapshot, tuple(names), fetch_whole) for names in parts.values()]


def _whole_name(name: str) -> str:
    return re.sub(r"(?<=\.tar)\.part\W?\w+$", "", name)


def _chunks(file: IO[bytes], archive: zipfile.ZipFile | None, member: Member) -> Iterator[bytes]:
    file.seek(member.start)
    stream = archive.open(member.name) if archive else file
    for offset in range(0, member.size, BLOCK):
        wanted = min(BLOCK, member.size - offset)
        if len(chunk := stream.read(wanted)) < wanted:
            raise EOFError(f"{member.name} is cut short")
        yield chunk


def _zip_members(file: IO[bytes]) -> list[Member]:
    with zipfile.ZipFile(file) as archive:
        entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
        stops = [entry.header_offset for entry in entries[1:]] + [archive.start_dir]
    return [
        Member(entry.filename, entry.file_size, entry.header_offset, stop)
        for entry, stop in zip(entries, stops, strict=False)
        if not entry.is_dir()
    ]


def _tar_members(file: IO[bytes]) -> list[Member]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        return [
            Member(entry.name, entry.size, entry.offset_data, entry.offset_data + entry.size)
            for entry in archive
            if entry.isfile()
        ]


class _RemoteFile(io.RawIOBase):
    """The parts as one seekable file. It reads ahead only through members that are wanted."""

    def __init__(
        self, read: Callable[[int, int, int], bytes], sizes: list[int], wanted: Iterable[Member]
    ) -> None:
        self._read = read
        self._edges = [0, *accumulate(sizes)]
        self._spans: list[tuple[int, int]] = []
        for member in wanted:
            joins = self._spans and member.start - self._spans[-1][1] < MIN_READ
            self._spans.append((self._spans.pop()[0] if joins else member.start, member.stop))
        self._position = self._block_start = 0
        self._block = b""
        self.failure: OSError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._edges[-1])[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        position = self._position
        if position >= self._edges[-1]:
            return 0
        if not 0 <= position - self._block_start < len(self._block):
            ahead = next((stop - position for start, stop in self._spans if start <= position < stop), 0)
            part = bisect_right(self._edges, position) - 1
            stop = min(position + min(BLOCK, max(len(buffer), ahead, MIN_READ)), self._edges[part + 1])
            try:
                self._block = self._read(part, position - self._edges[part], stop - self._edges[part])
            except OSError as error:
                self.failure = error
                raise
            self._block_start = position
        offset = position - self._block_start
        piece = memoryview(self._block)[offset : offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
