"""Each source's content hash and header, worked out once. Everything here blocks."""

import dataclasses
from pathlib import Path

from asynceval.core.errors import VideoError
from asynceval.core.framing import VideoInfo
from asynceval.core.question import Source
from asynceval.media.cache import media_folder
from asynceval.media.jobs import RECIPE
from asynceval.media.memo import Memo
from asynceval.media.naming import blaming
from asynceval.media.sources import content_hash, stamp


class Catalogue:
    def __init__(self, cache_dir: Path) -> None:
        self._memo = Memo(media_folder(cache_dir) / "sources.memo")
        self._stamps: dict[Source, str] = {}

    def remembered_hash(self, source: Source) -> str | None:
        with blaming(source):
            known: str | None = self._memo.get(f"hash:{self._stamp(source)}")
        return known

    def hash(self, source: Source) -> str:
        if known := self.remembered_hash(source):
            return known
        with blaming(source):
            found = content_hash(source)
            self.check_unchanged(source)
        self._memo.put(f"hash:{self._stamp(source)}", found)
        return found

    def info(self, source: Source) -> VideoInfo:
        with blaming(source):
            key = f"info{RECIPE}:{self._stamp(source)}"
            if known := self._memo.get(key):
                return VideoInfo(**known)
            from asynceval.media.probe import read_info

            info = read_info(source)
        self._memo.put(key, dataclasses.asdict(info))
        return info

    def check_unchanged(self, source: Source) -> None:
        """Keeps new content from being filed, and answered, under the old content's hash."""
        if stamp(source) != self._stamp(source):
            raise VideoError("it changed during the run; run the same command again")

    def _stamp(self, source: Source) -> str:
        if source not in self._stamps:
            self._stamps[source] = stamp(source)
        return self._stamps[source]
