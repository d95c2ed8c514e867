"""Checks the virtual-time figures with real clocks and sockets, against the simulator.

python -m benchmarks.quota_realtime [--minutes 3] [--limiter sliding-window]
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from asynceval.core.reply import Failure
from asynceval.core.settings import Model
from asynceval.pool import Pools
from asynceval.providers import load_provider
from asynceval.simulator import Simulator, SimulatorSettings
from asynceval.simulator.limiters import LIMITERS
from benchmarks.quota import TARGETS, questions
from benchmarks.quota_virtual import keep_busy, now

RPM = 300
SETTLING_SECONDS = 150
HALVED_AT = 30


async def check(knowledge, limiter, minutes, cache_dir):
    first_rpm = RPM * (2 if knowledge == "halved" else 1)
    settings = SimulatorSettings(
        rpm=first_rpm, limiter=limiter, latency=2.0, reply="A", rate_headers=knowledge == "headers"
    )
    end = SETTLING_SECONDS + 60 * minutes
    async with Simulator(settings) as simulator, Pools(cache_dir, print, {}) as pools:
        if knowledge == "halved":
            asyncio.get_running_loop().call_later(HALVED_AT, lambda: simulator.configure(rpm=RPM))
        given = first_rpm if knowledge in ("given", "halved") else None
        model = Model(name="openai-compatible/simulated-model", base_url=f"{simulator.url}/v1", rpm=given)
        results = await keep_busy(pools.pool(load_provider(model)), questions(0, now() + end))
    steady = [entry.status for entry in simulator.ledger if SETTLING_SECONDS <= entry.time < end]
    answered, lost = steady.count(200), sum(isinstance(result, Failure) for result in results)
    return f"| {knowledge} | {answered / (RPM * minutes):.1%} | {steady.count(429) / answered:.1%} | {lost} |"


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=3, help="minutes of steady state")
    parser.add_argument("--limiter", choices=list(LIMITERS), default="sliding-window")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        checks = (check(knowledge, options.limiter, options.minutes, Path(scratch)) for knowledge in TARGETS)
        rows = await asyncio.gather(*checks)
    print(f"Simulated host, real time: {options.limiter}, {RPM} requests a minute, 2 s latency\n")
    print("| Quota is | Share | 429s per request | Lost |", "|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
