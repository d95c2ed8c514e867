import asyncio
import functools
import random
from contextlib import asynccontextmanager

from aiohttp.test_utils import RawTestServer

from asynceval.core.reply import Action, Cause, Failure
from asynceval.core.request import Request, Text
from asynceval.core.settings import Model
from asynceval.pool import Pools
from asynceval.providers import load_provider
from benchmarks.quota_virtual import Unrecorded, completion, now, prompt_of, run_virtually, virtual_pools

REFUSED = Failure(action=Action.RETRY, cause=Cause.NETWORK, message="Cannot connect.")
TIMED_OUT = Failure(action=Action.RETRY, cause=Cause.TIMEOUT, message="No reply.", maybe_billed=True)


def virtual(test):
    """Run an async test in virtual time, with the pool's jitter seeded."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        random.seed(0)
        run_virtually(test(*args, **kwargs))

    return run


def provider(name="openai-compatible/m", base_url="http://127.0.0.1", **settings):
    return load_provider(Model(name=name, base_url=base_url, **settings))


def question(text="q"):
    return Request([Text(str(text))])


def questions(count):
    return [question(number) for number in range(count)]


class Log(Unrecorded):
    def __init__(self):
        self.events = []
        self.results = []

    async def ready(self):
        self.events.append("ready")

    def begin(self):
        self.events.append("begin")

    def begin_probe(self, request):
        self.events.append("probe")

    def end(self, result, seconds):
        if self.events[-1] != "probe":
            self.results.append(result)
        self.events.append("end")


class Host:
    """Echoes the prompt after `latency`, unless `fault(prompt, request)` gives a prompt failure."""

    def __init__(self, fault=lambda prompt, request: None, latency=1.0):
        self.fault, self.latency = fault, latency
        self.times, self.prompts, self.requests, self.notices = [], [], [], []
        self.in_flight = self.peak = 0

    async def __call__(self, request):
        prompt = prompt_of(request)
        self.times.append(now())
        self.prompts.append(prompt)
        self.requests.append(request)
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        fault = self.fault(prompt, request)
        await asyncio.sleep(0.05 if fault else self.latency)
        self.in_flight -= 1
        return fault or completion(prompt)

    @asynccontextmanager
    async def pool(self, cache_dir=None, environ=None, **settings):
        async with virtual_pools(self, cache_dir, self.notices.append, environ) as pools:
            yield pools.pool(provider(**settings))


@asynccontextmanager
async def plain_pool(handle, cache_dir, **settings):
    """A pool in front of a real server on loopback."""
    async with RawTestServer(handle) as server, Pools(cache_dir, print, {"KEY": "a-key-for-tests"}) as pools:
        yield pools.pool(provider(base_url=f"http://127.0.0.1:{server.port}", api_key_env="KEY", **settings))


async def ask_all(pool, count):
    asks = (pool.ask(request, Unrecorded(), index) for index, request in enumerate(questions(count)))
    return await asyncio.gather(*asks)


def failures(results):
    return [index for index, result in enumerate(results) if isinstance(result, Failure)]


class MemoryBlob:
    def __init__(self, data):
        self.data, self.size = data, len(data)

    def read(self, start=0, stop=None):
        return self.data[start:stop]
