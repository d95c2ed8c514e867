"""Runs the real pool in virtual time: only the clock and the network are stand-ins."""

import asyncio
import selectors
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import orjson

from asynceval.pool import Pools
from asynceval.pool.transport import Transport
from asynceval.providers.base import HttpResponse

EPOCH = 1_800_000_000.0
"""The Unix time at which virtual time starts: 08:00 UTC."""


class SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Deadlock: every task is waiting, and no timer is set.")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = SkippingSelector()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.now


def now():
    return asyncio.get_running_loop().time()


def run_virtually(coroutine):
    with (
        mock.patch("asyncio_throttle.throttler.time", SimpleNamespace(monotonic=now)),
        mock.patch("time.time", lambda: EPOCH + now()),
        asyncio.Runner(loop_factory=VirtualLoop) as runner,
    ):
        return runner.run(coroutine)


@asynccontextmanager
async def virtual_pools(host, cache_dir=None, notify=print, environ=None, owner=""):
    """Pools whose every exchange is `await host(http_request)`: an HttpResponse or a transport Failure."""

    async def exchange(_, request, limit, **options):
        return await host(request)

    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(Transport, "exchange", exchange):
        async with Pools(cache_dir or Path(scratch), notify, environ or {}, owner) as pools:
            yield pools


def completion(text="A", tokens=(10, 1), headers=None):
    choice = {"message": {"content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return HttpResponse(200, headers or {}, orjson.dumps({"choices": [choice], "usage": usage}))


def error(status, message="No.", headers=None, **fields):
    return HttpResponse(status, headers or {}, orjson.dumps({"error": {"message": message, **fields}}))


def prompt_of(request):
    content = orjson.loads(b"".join(request.body))["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


class Unrecorded:
    """Attempts that no budget or journal follows."""

    async def ready(self):
        pass

    def begin(self):
        pass

    def begin_probe(self, request):
        pass

    def end(self, result, seconds):
        pass


async def keep_busy(pool, requests, lookahead=32):
    """Ask as the engine does, a little ahead of the pool's capacity. Returns the results in order."""
    results, room = [], asyncio.Event()
    waiting = 0

    async def ask(index, request):
        nonlocal waiting
        try:
            results[index] = await pool.ask(request, Unrecorded(), index)
        finally:
            waiting -= 1
            room.set()

    async with asyncio.TaskGroup() as group:
        for index, request in enumerate(requests):
            results.append(None)
            waiting += 1
            group.create_task(ask(index, request))
            while waiting >= pool.capacity + lookahead:
                room.clear()
                await room.wait()
    return results
