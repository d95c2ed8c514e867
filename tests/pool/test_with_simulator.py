import asyncio
import base64

import numpy as np
import pytest

from asynceval.core.request import Request, Text, Video
from asynceval.media.synthesis import write_video
from asynceval.pool import Pools
from asynceval.simulator import Simulator, SimulatorSettings
from tests.pool.support import Log, MemoryBlob, failures, provider, questions

KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "simulated-key")


@pytest.mark.parametrize(("name", "path"), [("openai", "/v1"), ("anthropic", ""), ("gemini", "")])
async def test_faults_lose_nothing_and_whatever_was_billed_is_flagged(tmp_path, monkeypatch, name, path):
    monkeypatch.setattr("asynceval.pool.retries.backoff", lambda _: 0.01)
    monkeypatch.setattr("asynceval.pool.billing.INSTANT_SECONDS", (60, 60))  # However loaded this machine is.
    faults = "server-error,overloaded,html,reset,hang,drip,cut,malformed"
    settings = SimulatorSettings(fault_rate=0.3, faults=faults, reply="A", hang_seconds=0.1)
    logs = [Log() for _ in range(40)]
    async with Simulator(settings) as simulator, Pools(tmp_path, print, KEYS) as pools:
        pool = pools.pool(provider(f"{name}/simulated-model", simulator.url + path, max_attempts=20))
        results = await asyncio.gather(*map(pool.ask, questions(40), logs))
    assert not failures(results)
    assert len(simulator.ledger.billed()) > 40
    for number, log in enumerate(logs):
        entries = [entry for entry in simulator.ledger if entry.text == str(number)]
        for entry, failure in zip(entries[:-1], log.results[:-1], strict=True):
            assert failure.maybe_billed == (entry.billed or entry.fault == "reset")


async def test_geminis_files_are_uploaded_once_and_again_after_deletion(tmp_path):
    path = tmp_path / "clip.mp4"
    write_video(path, [np.zeros((64, 64, 3), np.uint8)] * 10, width=64, height=64, fps=5)
    raw = path.read_bytes()
    blobs = {"raw": MemoryBlob(raw), "base64": MemoryBlob(base64.b64encode(raw))}
    video = Video(**blobs, path=path, digest="clip", width=64, height=64, duration=2, audio=False)

    async def five_questions(pools):
        gemini = provider("gemini/simulated-model", simulator.url, provider_options={"upload": "always"})
        pool = pools.pool(gemini)
        assert not failures(
            await asyncio.gather(*(pool.ask(Request([video, Text(n)]), Log()) for n in "abcde"))
        )
        return pool

    async with Simulator(SimulatorSettings(reply="A", file_processing_seconds=0.2)) as simulator:
        async with Pools(tmp_path, print, KEYS) as pools:
            await five_questions(pools)
        handle = next(tmp_path.rglob("*.json"))
        saved = handle.read_bytes()
        async with Pools(tmp_path, print, KEYS) as pools:
            await (await five_questions(pools)).delete_uploads()
        assert simulator.ledger.uploads == 1
        handle.write_bytes(saved)
        async with Pools(tmp_path, print, KEYS) as pools:
            await five_questions(pools)
    assert simulator.ledger.uploads == 2
    assert [entry.status for entry in simulator.ledger] == [200] * 15
