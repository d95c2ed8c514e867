"""The format of a cache entry: frames in base64, a JSON table, then the table's length and a checksum."""

import os
import struct
import zlib
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson

from asynceval.core.errors import VideoError
from asynceval.media.cache import Pin
from asynceval.media.jobs import Table

_FOOTER = struct.Struct("<QI")
_CHUNK = 2**18


@dataclass(frozen=True, slots=True)
class FileBlob:
    """A stretch of a cache entry. It keeps the entry on disk, but not open."""

    pin: Pin
    offset: int
    size: int

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        start, stop, _ = slice(start, stop).indices(self.size)
        length = max(stop - start, 0)
        try:
            data = _read_at(self.pin.path, self.offset + start, length)
        except OSError as error:
            raise VideoError(f"A file of the frame cache cannot be read ({error}); run again.") from None
        if len(data) < length:
            raise VideoError("A file of the frame cache was cut short while in use; run again.")
        return data


@dataclass(frozen=True, slots=True)
class Base64Blob:
    """Spelt as it is read. A clip is often only uploaded, and a stored copy would more than double it."""

    raw: FileBlob

    @property
    def size(self) -> int:
        return (self.raw.size + 2) // 3 * 4

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        start, stop, _ = slice(start, stop).indices(self.size)
        first = start // 4
        return b64encode(self.raw.read(first * 3, (stop + 3) // 4 * 3))[start % 4 : max(stop - first * 4, 0)]


@dataclass(slots=True, weakref_slot=True)
class Pack:
    pin: Pin
    table: Table
    payload_size: int
    clip: Pin | None = None
    """The MP4 that the table describes, which is an entry of its own."""


def seal(draft: Pin, table: Table) -> Pack:
    """Ends a draft that holds only its payload."""
    size = draft.path.stat().st_size
    text = orjson.dumps(table)
    footer = _FOOTER.pack(len(text), zlib.crc32(text, checksum(draft.path, size)))
    with draft.path.open("ab") as file:
        file.write(text + footer)
    return Pack(draft, table, size)


def read_pack(pin: Pin, *, verify: bool) -> Pack | None:
    """None if the entry is damaged."""
    try:
        with pin.path.open("rb") as file:
            end = file.seek(-_FOOTER.size, 2)
            length, expected = _FOOTER.unpack(file.read())
            if length > end or (verify and checksum(pin.path, end) != expected):
                return None
            file.seek(end - length)
            return Pack(pin, orjson.loads(file.read(length)), end - length)
    except (OSError, ValueError):
        return None


def checksum(path: Path, size: int) -> int:
    value = 0
    for chunk in chunks(path, size):
        value = zlib.crc32(chunk, value)
    return value


def chunks(path: Path, size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        for at in range(0, size, _CHUNK):
            yield file.read(min(_CHUNK, size - at))


def _read_at(path: Path, offset: int, length: int) -> bytes:
    """Runs for each frame of each request, where a file object's extra system calls show."""
    if not hasattr(os, "pread"):
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)
