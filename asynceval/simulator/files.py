"""Uploaded files, held in memory. A key sees only its own."""

import math
import secrets
import time
from dataclasses import dataclass, field


@dataclass(kw_only=True)
class File:
    id: str
    owner: str
    data: bytes
    name: str
    kind: str
    """OpenAI's purpose, or Gemini's MIME type."""
    created: float = field(default_factory=time.time)
    processing_seconds: float = 0.0
    lifetime: float = math.inf
    failed: bool = False


class FileStore:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._files: dict[str, File] = {}

    def add(self, owner: str, data: bytes, name: str, kind: str, wanted_id: str = "") -> File:
        # Random, so that a handle kept from an earlier simulator never names another file.
        file = File(
            id=wanted_id or self._prefix + secrets.token_hex(8), owner=owner, data=data, name=name, kind=kind
        )
        self._files[file.id] = file
        return file

    def find(self, owner: str, file_id: str) -> File | None:
        file = self._files.get(file_id)
        return file if file and file.owner == owner and time.time() < file.created + file.lifetime else None

    def owned_by(self, owner: str) -> list[File]:
        """Newest first."""
        return [file for file in reversed(self._files.values()) if self.find(owner, file.id)]

    def delete(self, file: File) -> None:
        del self._files[file.id]
