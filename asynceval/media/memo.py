"""Hashes and headers of sources, remembered across runs. Losing any of it only costs time."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from asynceval.core.digest import digest
from asynceval.core.paths import replace_file

MAX_LINES = 100_000


class Memo:
    """A file of lines, each a key, a check and JSON. Appending is safe beside other processes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[bytes, bytes] | None = None
        self._guard = threading.Lock()

    def get(self, key: str) -> Any:
        check, _, text = self._loaded().get(key.encode(), b"").partition(b" ")
        with suppress(ValueError):
            if text and check.decode() == digest(key, value := orjson.loads(text), length=8):
                return value
        return None

    def put(self, key: str, value: object) -> None:
        line = self._loaded()[key.encode()] = b"%s %s" % (
            digest(key, value, length=8).encode(),
            orjson.dumps(value),
        )
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                file.write(b"\n%s %s" % (key.encode(), line))  # Starting the line mends a torn one before it.

    def _loaded(self) -> dict[bytes, bytes]:
        with self._guard:
            if self._lines is None:
                lines = []
                with suppress(OSError):
                    lines = self._path.read_bytes().split(b"\n")
                    if len(lines) > MAX_LINES:
                        lines = lines[-MAX_LINES // 2 :]
                        replace_file(self._path, [b"\n".join(lines)], sync=False)
                self._lines = dict(line.split(b" ", 1) for line in lines if b" " in line)
            return self._lines
