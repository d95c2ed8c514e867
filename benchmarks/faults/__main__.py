"""Runs the fault campaign against the simulator on loopback. The exit status is 1 if a scenario fails.

python -m benchmarks.faults [SCENARIO...] [--seed S] [--quick] [--jobs N]
"""

import argparse
import asyncio
import signal
import sys
import time
import traceback
from collections import Counter

from benchmarks.faults.scenarios import SCENARIOS
from benchmarks.faults.stage import Campaign
from benchmarks.faults.verdicts import Broken, Skipped


async def play(name: str, campaign: Campaign, slots: asyncio.Semaphore) -> str:
    async with slots:
        began = time.monotonic()
        try:
            outcome, detail = "passed", await SCENARIOS[name](campaign)
        except Skipped as reason:
            outcome, detail = "skipped", str(reason)
        except Broken as promise:
            outcome, detail = "FAILED", str(promise)
        except Exception:  # The other scenarios still have something to say.
            outcome, detail = "FAILED", traceback.format_exc()
        print(f"{name:20} {outcome:7} {time.monotonic() - began:4.0f} s  {detail}", flush=True)
        return outcome


async def play_all(names: list[str], campaign: Campaign, jobs: int) -> Counter[str]:
    slots = asyncio.Semaphore(jobs)
    return Counter(await asyncio.gather(*(play(name, campaign, slots) for name in names)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__.splitlines()[0])
    parser.add_argument(
        "names", nargs="*", metavar="SCENARIO", help=f"default: all of {', '.join(SCENARIOS)}"
    )
    parser.add_argument("--seed", type=int, default=0, help="seeds the data, faults, damage and kills")
    parser.add_argument("--quick", action="store_true", help="a few kills, and outages of seconds")
    parser.add_argument("--jobs", type=int, default=1, help="scenarios at once")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in SCENARIOS]:
        parser.error(f"no scenario {unknown[0]!r}; choose from {', '.join(SCENARIOS)}")
    print(f"Against the simulator, seed {arguments.seed}{', quick form' * arguments.quick}.", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that children and mounts are cleaned up.
    campaign = Campaign(arguments.seed, arguments.quick)
    outcomes = asyncio.run(play_all(arguments.names or list(SCENARIOS), campaign, max(arguments.jobs, 1)))
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    sys.exit(1 if outcomes["FAILED"] else 0)


if __name__ == "__main__":
    main()
