"""The viewer's HTTP side: read-only, on loopback, and for this machine's own names alone."""

import asyncio
import os
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from asynceval.core.errors import UsageError, VideoError
from asynceval.media.closing import heed
from asynceval.report.view import questions
from asynceval.report.view.media import CONTAINERS, Media
from asynceval.report.view.watching import Watcher

T = TypeVar("T")
LOOPBACK = "127.0.0.1"
USUAL_PORT = 8765
_OWN_NAMES = (LOOPBACK, "localhost", "[::1]")
_SHORTEST_REST = 0.5
_REST_PER_WORK = 9
"""Seconds between refreshes for each second of CPU that one took, which leaves the CPU to the runs."""
_PATIENCE = 0.3
"""How long a request waits for a refresh before it is given the page as it was."""


@asynccontextmanager
async def serving(folders: Sequence[Path], port: int | None) -> AsyncIterator[str]:
    """Yields the page's address. Without a `port` it takes the usual one, or any if that is in use."""
    watcher = Watcher(folders)
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="asynceval-view-"))
        viewer = _Viewer(watcher, Media(Path(scratch)))
        stack.callback(viewer.close)
        runner = web.AppRunner(viewer.application(), access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await _listen(runner, [USUAL_PORT, 0] if port is None else [port])
        yield f"http://{LOOPBACK}:{runner.addresses[0][1]}/"


async def _listen(runner: web.AppRunner, ports: list[int]) -> None:
    for port in ports:
        try:
            return await web.TCPSite(runner, LOOPBACK, port).start()
        except OSError as error:
            reason = os.strerror(error.errno or 0)
    raise UsageError(f"Cannot listen on port {port}: {reason}. Choose another --port, or 0 for any free one.")


class _Viewer:
    """Reads the journals only when a page asks, so it costs nothing while nobody looks."""

    def __init__(self, watcher: Watcher, media: Media) -> None:
        self._watcher, self._media = watcher, media
        self._refreshing: asyncio.Future[None] | None = None
        self._rested_at = self._rescore_at = 0.0
        self._closing = threading.Event()
        # One thread each: a strip is decoded once for all its pictures, and a long clip holds up no other.
        self._decoder, self._cutter = (
            ThreadPoolExecutor(1, "view", heed, (self._closing,)) for _ in range(2)
        )

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_guard])
        application.on_response_prepare.append(self._add_headers)
        application.add_routes(
            [
                web.get("/", self._page),
                web.get("/version", self._version),
                web.get("/questions", self._questions),
                web.get("/question", self._question),
                web.get(r"/pictures/{name}/{place:\d+}", self._picture),
                web.get("/videos/{name}", self._video),
                web.get("/clips/{name}", self._clip),
            ]
        )
        return application

    def close(self) -> None:
        self._closing.set()
        for thread in (self._decoder, self._cutter):
            thread.shutdown(wait=False, cancel_futures=True)

    async def _add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers["Content-Security-Policy"] = f"{self._watcher.page.policy}; frame-ancestors 'none'"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")

    async def _catch_up(self) -> None:
        if self._refreshing is None or (self._refreshing.done() and time.monotonic() >= self._rested_at):
            self._refreshing = asyncio.ensure_future(asyncio.to_thread(self._refresh))
        await asyncio.wait([self._refreshing], timeout=_PATIENCE if self._watcher.snapshot.version else None)
        if self._refreshing.done():
            self._refreshing.result()

    def _refresh(self) -> None:
        started, first = time.thread_time(), not self._watcher.snapshot.version
        rescore = time.monotonic() >= self._rescore_at
        self._watcher.refresh(rescore=rescore)
        rest = 0 if first else _REST_PER_WORK * (time.thread_time() - started)
        self._rested_at = time.monotonic() + max(_SHORTEST_REST, 0 if rescore else rest)
        if rescore:
            self._rescore_at = time.monotonic() + rest

    async def _page(self, _: web.Request) -> web.Response:
        await self._catch_up()
        return web.Response(body=self._watcher.snapshot.page, content_type="text/html", charset="utf-8")

    async def _version(self, _: web.Request) -> web.Response:
        await self._catch_up()
        return web.Response(text=str(self._watcher.snapshot.version))

    async def _questions(self, request: web.Request) -> web.Response:
        snapshot, query = self._watcher.snapshot, request.query
        listing = snapshot.listings[query["benchmark"]]
        return await _json(questions.news, listing, snapshot.version, int(query.get("since", 0)))

    async def _question(self, request: web.Request) -> web.Response:
        query = request.query
        listing = self._watcher.snapshot.listings[query["benchmark"]]
        return await _json(questions.in_full, listing, int(query["position"]), query["id"], self._media)

    async def _picture(self, request: web.Request) -> web.Response:
        name, place = request.match_info["name"], int(request.match_info["place"])
        picture = await _on(self._decoder, self._media.picture, name, place)
        headers = {"Cache-Control": "private, max-age=3600"}  # The name covers the content.
        return web.Response(body=picture, content_type="image/jpeg", headers=headers)

    async def _video(self, request: web.Request) -> web.FileResponse:
        return _playable(await _on(None, self._media.video, request.match_info["name"]))

    async def _clip(self, request: web.Request) -> web.FileResponse:
        return _playable(await _on(self._cutter, self._media.clip, request.match_info["name"]))


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    # Another name that leads here is some site's way to read this one. The port may be a tunnel's.
    host = request.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if host not in _OWN_NAMES and not (name in _OWN_NAMES and port.isdigit()):
        raise web.HTTPForbidden(text=f"Open this page as {LOOPBACK} or localhost.")
    try:
        return await handler(request)
    except (VideoError, UsageError) as error:
        raise web.HTTPNotFound(text=str(error)) from None
    except (LookupError, ValueError, FileNotFoundError):
        raise web.HTTPNotFound(text="The runs hold no such thing.") from None


async def _on(thread: ThreadPoolExecutor | None, work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work, *arguments)


async def _json(work: Callable[..., Any], *arguments: Any) -> web.Response:
    body = await asyncio.to_thread(lambda: orjson.dumps(work(*arguments)))
    return web.Response(body=body, content_type="application/json")


def _playable(path: Path) -> web.FileResponse:
    return web.FileResponse(path, headers={"Content-Type": CONTAINERS[path.suffix.lower()]})
