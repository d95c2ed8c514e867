"""One journal record as one line of JSON, with a checksum so that damage is never read as data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import orjson

JOURNAL = "journal.jsonl"
_SEAL = b',"crc":"%08x"}\n'
_SEAL_LENGTH = len(_SEAL.rstrip() % 0)


def encode(record: object) -> bytes:
    unclosed = orjson.dumps(record)[:-1]
    return unclosed + _SEAL % crc32(unclosed)


def decode(line: bytes) -> Any:
    """The record, or None if the line is damaged. A line that another tool wrote needs no checksum."""
    try:
        record = orjson.loads(line)
        seal = record.pop("crc", None)
        intact = seal is None or int(seal, 16) == crc32(line.rstrip()[:-_SEAL_LENGTH])
    except (ValueError, TypeError, AttributeError):  # Not JSON, not an object, or not a checksum.
        return None
    return record if intact else None


def scan(path: Path) -> Iterator[tuple[int, Any]]:
    """Each line's offset and record (None if damaged). A torn last line is passed over."""
    if not path.exists():
        return
    offset = 0
    with path.open("rb") as file:
        for line in file:
            record = decode(line)
            if record is not None or (line.endswith(b"\n") and line.strip()):
                yield offset, record
            offset += len(line)
