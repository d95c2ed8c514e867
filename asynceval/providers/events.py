"""Server-sent events, from bytes that arrive in any pieces.

The usual libraries are tied to an HTTP client, and drop the bare JSON in which Gemini reports an error.
"""

from collections.abc import Iterator
from typing import NamedTuple

_BOM = b"\xef\xbb\xbf"


class Event(NamedTuple):
    name: bytes
    data: bytes


class EventParser:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_return = False
        self._name = b""
        self._data: list[bytes] = []
        self._is_bare = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        for piece in chunk.splitlines(keepends=True):
            is_rest_of_break = self._after_return and piece == b"\n"
            self._after_return = piece.endswith(b"\r")
            self._line += piece.rstrip(b"\r\n")
            if piece.endswith((b"\r", b"\n")) and not is_rest_of_break:
                line, self._line = bytes(self._line).removeprefix(_BOM), bytearray()
                if line:
                    self._read(line)
                else:
                    if data := b"\n".join(self._data).strip():
                        yield Event(self._name, data)
                    self._name, self._data, self._is_bare = b"", [], False

    def _read(self, line: bytes) -> None:
        self._is_bare = self._is_bare or line.startswith(b"{")
        field, _, value = line.partition(b":")
        if self._is_bare:
            self._data.append(line)
        elif field == b"data":
            self._data.append(value.removeprefix(b" "))
        elif field == b"event":
            self._name = value.strip()
