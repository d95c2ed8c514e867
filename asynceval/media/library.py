"""The engine's door to media: it joins requests for one source into one job, off the event loop."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from asynceval.core.digest import digest
from asynceval.core.errors import VideoError
from asynceval.core.framing import FrameRule, VideoInfo, VideoRule
from asynceval.core.question import Clip, Source
from asynceval.core.request import Image, Video
from asynceval.media.activity import Activity
from asynceval.media.cache import Cache
from asynceval.media.catalogue import Catalogue
from asynceval.media.closing import heed
from asynceval.media.cluster import Cluster
from asynceval.media.jobs import RECIPE, ClipJob, FramesJob, Job, Output, Table, View
from asynceval.media.naming import about, blaming
from asynceval.media.packs import FileBlob, Pack
from asynceval.media.sources import close_archives
from asynceval.media.workshop import Runner, Workshop

T = TypeVar("T")
_CACHE_TOO_SMALL = "Frames left the cache too early and had to be decoded again. Raise --cache-gb."


class MediaLibrary:
    def __init__(
        self,
        cache_dir: Path,
        *,
        limit_bytes: int,
        workers: int | None = None,
        ray: str | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self.warnings: list[str] = []
        """What is wrong with the videos, which belongs in a run's record. Advice goes to `notify`, once."""
        self._notify = notify
        self._hashing, self._decoding = Activity("hashing"), Activity("decoding")
        self.decodes = 0
        """Jobs that the cache could not spare: passes over a source, and clips cut."""
        self._workers = workers
        self._closing = threading.Event()
        self._cluster = Cluster(ray) if ray else None
        self._cache = Cache(cache_dir, limit_bytes)
        self._catalogue = Catalogue(cache_dir)
        self._workshop = Workshop(self._cache)
        self._hashes: dict[Source, str] = {}
        self._infos: dict[Source, VideoInfo] = {}
        self._expected: dict[Source, set[View]] = {}
        self._made: set[str] = set()
        self._in_use: WeakValueDictionary[str, Pack] = WeakValueDictionary()
        self._under_way: dict[Hashable, asyncio.Future[Any]] = {}
        self._failures: dict[Hashable, str] = {}

    async def __aenter__(self) -> Self:
        capacity = await asyncio.to_thread(self._cluster.connect) if self._cluster else _usable_cores()
        self.workers = self._workers or capacity
        # Apart, so that a cache hit never queues behind decoding.
        self._decoders = ThreadPoolExecutor(self.workers, "decode", heed, (self._closing,))
        self._readers = ThreadPoolExecutor(max(_usable_cores(), 2), "media", heed, (self._closing,))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        for task in self._under_way.values():
            task.cancel()
        await asyncio.to_thread(self._close)

    @property
    def busy(self) -> list[Activity]:
        """The kinds of work that are under way at this moment."""
        return [activity for activity in (self._hashing, self._decoding) if activity.under_way]

    async def digests(self, sources: Iterable[Source]) -> dict[Source, str | VideoError]:
        def each(find: Callable[[Source], T], batch: Iterable[Source]) -> dict[Source, T | VideoError]:
            return {source: _or_error(find, source) for source in batch}

        async def hash_new(source: Source) -> Any:
            with self._hashing.working(source):
                return await self._read(_or_error, self._catalogue.hash, source)

        known = await self._read(each, self._catalogue.remembered_hash, list(dict.fromkeys(sources)))
        new = [source for source, value in known.items() if value is None]
        hashed = await asyncio.gather(*map(hash_new, new))
        found: dict[Source, str | VideoError] = known | dict(zip(new, hashed, strict=True))
        self._hashes |= {source: value for source, value in found.items() if isinstance(value, str)}
        return found

    async def info(self, source: Source) -> VideoInfo:
        if source not in self._infos:
            self._infos[source] = await self._once(("info", source), self._read, self._catalogue.info, source)
        return self._infos[source]

    def expect(self, clip: Clip, rule: FrameRule | VideoRule) -> None:
        """Announces what will be asked for, in that order, so that the source's one pass makes it too."""
        self._decoding.want(clip.source)
        if isinstance(rule, FrameRule):
            self._expected.setdefault(clip.source, set()).add(View((clip.start, clip.end), rule))

    @asynccontextmanager
    async def frames(self, clip: Clip, rule: FrameRule) -> AsyncIterator[list[Image]]:
        yield await self._images(clip.source, View((clip.start, clip.end), rule))

    @asynccontextmanager
    async def still(self, source: Source, rule: FrameRule) -> AsyncIterator[Image]:
        """An image file, upright and on white. Only the rule's `max_side` and `quality` apply."""
        view = View(None, FrameRule(count=1, max_side=rule.max_side, quality=rule.quality))
        yield (await self._images(source, view))[0]

    async def _images(self, source: Source, view: View) -> list[Image]:
        self._expected.setdefault(source, set()).add(view)
        key = view.key
        name = f"{digest(RECIPE, await self._hash(source), length=32)}.frames"
        pack = self._in_use.get(name)
        while pack is None or key not in pack.table["views"]:  # A pass under way may predate this view.
            pack = await self._once((name, source), self._frames_pack, name, source, key)
        self._note(source, pack)
        keys = pack.table["views"][key]
        if isinstance(keys, str):
            raise VideoError(about(source, keys))
        return [
            Image(base64=FileBlob(pack.pin, offset, size), width=width, height=height, time=time)
            for offset, size, width, height, time in map(pack.table["images"].get, keys)
        ]

    @asynccontextmanager
    async def video(self, clip: Clip, rule: VideoRule) -> AsyncIterator[Video]:
        job = ClipJob(clip.source, (clip.start, clip.end), rule.max_side, rule.audio, rule.as_is)
        window = [None if edge is None else float(edge) for edge in job.window]
        settings = [window, job.max_side, job.audio, *["as is"] * job.as_is]
        key = digest(RECIPE, await self._hash(clip.source), *settings, length=32)
        name = f"{key}.clip"
        pack = self._in_use.get(name) or await self._once(job, self._clip_pack, name, job)
        self._note(clip.source, pack)
        assert pack.clip is not None
        yield Video(
            base64=FileBlob(pack.pin, 0, pack.payload_size),
            raw=FileBlob(pack.clip, 0, pack.table["size"]),
            path=pack.clip.path,
            digest=key,
            fps=rule.fps,
            **pack.table["facts"],
        )

    async def _hash(self, source: Source) -> str:
        if source not in self._hashes:
            self._hashes[source] = await self._once(source, self._read, self._catalogue.hash, source)
        return self._hashes[source]

    async def _frames_pack(self, name: str, source: Source, key: str) -> Pack:
        pack: Pack | None = self._in_use.get(name) or await self._read(self._workshop.find, name)
        if pack is None or key not in pack.table["views"]:
            if pack is None and name in self._made and self._notify:
                self._notify(_CACHE_TOO_SMALL)
                self._notify = None
            made, held = (pack.table["views"], pack.table["images"]) if pack else ((), ())
            views = sorted(
                (one for one in self._expected[source] if one.key not in made), key=lambda one: one.key
            )
            job = FramesJob(source, tuple(views), frozenset(held))
            pack = await self._make(source, partial(self._workshop.add_frames, name, job, pack))
        self._made.add(name)
        self._in_use[name] = pack
        return pack

    async def _clip_pack(self, name: str, job: ClipJob) -> Pack:
        pack: Pack | None = await self._read(self._workshop.find, name)
        pack = pack or await self._make(job.source, partial(self._workshop.cut_clip, name, job))
        self._in_use[name] = pack
        return pack

    async def _make(self, source: Source, make: Callable[[Runner], Pack]) -> Pack:
        self.decodes += 1
        with self._decoding.working(source):
            return await asyncio.get_running_loop().run_in_executor(
                self._decoders, make, partial(self._run, source)
            )

    def _run(self, source: Source, job: Job, output: Output) -> Table:
        from asynceval.media.work import run_job

        # Threads within a decoder cost extra CPU, so they are for runs with fewer sources than cores.
        spare = self.workers // len(self._expected) if isinstance(job, FramesJob) else 1
        with blaming(source):
            table = (
                self._cluster.run(job, output)
                if self._cluster
                else run_job(job, output, min(max(spare, 1), 16))
            )
            self._catalogue.check_unchanged(source)
        return table

    async def _once(self, key: Hashable, work: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Callers with one key share one piece of work, which outlives any of them that is cancelled."""
        if key in self._failures:
            raise VideoError(self._failures[key])
        if key not in self._under_way or self._under_way[key].done():
            self._under_way[key] = task = asyncio.ensure_future(work(*arguments))
            task.add_done_callback(partial(self._settle, key))
        result: T = await asyncio.shield(self._under_way[key])
        return result

    def _settle(self, key: Hashable, task: asyncio.Future[Any]) -> None:
        if self._under_way.get(key) is task:
            del self._under_way[key]
        if not task.cancelled() and isinstance(error := task.exception(), VideoError):
            self._failures[key] = str(error)

    def _read(self, work: Callable[..., Any], *arguments: object) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._readers, work, *arguments)

    def _note(self, source: Source, pack: Pack) -> None:
        self._decoding.finish(source)
        for warning in pack.table["warnings"]:
            if (text := about(source, warning)) not in self.warnings:
                self.warnings.append(text)

    def _close(self) -> None:
        self._decoders.shutdown(cancel_futures=True)
        self._readers.shutdown(cancel_futures=True)
        self._cache.close()
        close_archives()
        if self._cluster:
            self._cluster.disconnect()


def _or_error(find: Callable[[Source], T], source: Source) -> T | VideoError:
    try:
        return find(source)
    except VideoError as error:
        return error


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
