"""One long run of text questions against the simulator: its time, memory, open files and sockets.

python -m benchmarks.soak [--questions 200000]

A run a tenth as long is the yardstick for time, and a process that only loads the questions for memory.
The exit status is 1 if a bound is broken.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Sized
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.faults import questions
from benchmarks.faults.books import Journal, purchases
from benchmarks.faults.process import Process, as_flags
from benchmarks.faults.stage import COMPLETE, Campaign, for_both
from benchmarks.faults.verdicts import expect

CONCURRENCY = 32
TIME_SLACK = 1.25
_SPARE = 4
"""The event loop has sockets of its own, and a sample can catch a file that is open for a moment."""
_LONGEST_STALL = 600
_LOAD_ONLY = """
import sys, pathlib, psutil
from asynceval.tasks import load_task
task, before = load_task("custom"), psutil.Process().memory_info().rss
dataset = task.load(pathlib.Path(sys.argv[1]))
print(psutil.Process().memory_info().rss - before)
"""


@dataclass(frozen=True)
class Sample:
    requests: int
    cpu: float
    memory: int
    files: int
    sockets: int


@dataclass(frozen=True)
class Soak:
    count: int
    requests: int
    seconds: float
    loaded: int
    """The bytes that the questions take in a process that does nothing else."""
    samples: list[Sample]

    def stretch(self, start: float, stop: float) -> list[Sample]:
        """The samples between two shares of the requests."""
        found = [each for each in self.samples if start < each.requests / self.requests < stop]
        expect(len(found) > 1, "the run is too short to measure: give more --questions")
        return found

    def cpu_per_request(self, start: float, stop: float) -> float:
        first, *_, last = self.stretch(start, stop)
        return (last.cpu - first.cpu) / (last.requests - first.requests)

    @property
    def cpu(self) -> float:
        return self.samples[-1].cpu

    @property
    def peak(self) -> int:
        return max(sample.memory for sample in self.samples)

    @property
    def sockets(self) -> int:
        return max(sample.sockets for sample in self.samples)

    @property
    def growth(self) -> int:
        """From the first request to the last."""
        first, *_, last = self.stretch(0, 1)
        return last.memory - first.memory


async def measure(count: int, seed: int = 0) -> Soak:
    async with Campaign(seed).stage(0, latency=0) as stage:
        stage.write_rows([questions.invent(number, seed, videos=False) for number in range(count)])
        loaded = await asyncio.to_thread(_loaded_size, stage.data)
        began = time.monotonic()
        run = stage.command("run", "custom", *as_flags(stage.options() | for_both(concurrency=CONCURRENCY)))
        samples = await _watch(run, stage.ledger)
        seconds, ending = time.monotonic() - began, await run.end()
        ending.expect(COMPLETE)
        bought = purchases(stage.ledger)
        expect(json.loads(ending.output)["counts"]["scored"] == count, "not every question is scored")
        expect(bought.total() == len(bought) == count + count // 2, "something was not bought exactly once")
        expect(bought.keys() == Journal(stage.journal).kept, "the journal differs from the ledger")
        return Soak(count, len(stage.ledger), seconds, loaded, samples)


def _loaded_size(data: Path) -> int:
    return int(subprocess.check_output([sys.executable, "-c", _LOAD_ONLY, data]))


async def _watch(run: Process, ledger: Sized) -> list[Sample]:
    samples, watched, moved = [], psutil.Process(run.child.pid), time.monotonic()
    while run.alive:
        with suppress(psutil.Error, OSError):  # It can end, or close a file, at any moment.
            times, memory = watched.cpu_times(), watched.memory_info().rss
            files = [str(path.readlink()) for path in Path(f"/proc/{watched.pid}/fd").iterdir()]
            if samples and len(ledger) > samples[-1].requests:
                moved = time.monotonic()
            sockets = sum(name.startswith("socket:") for name in files)
            samples.append(
                Sample(len(ledger), times.user + times.system, memory, len(files) - sockets, sockets)
            )
        expect(time.monotonic() - moved < _LONGEST_STALL, f"no request for {_LONGEST_STALL} s")
        await asyncio.sleep(0.05)
    return samples


def bounds(short: Soak, long: Soak) -> dict[str, tuple[float, float]]:
    """Each figure, and the most that it may be."""
    return {
        "CPU per question, long run over short": (
            (long.cpu / long.count) / (short.cpu / short.count),
            TIME_SLACK,
        ),
        "CPU per request, last quarter over first": (
            long.cpu_per_request(0.75, 1) / long.cpu_per_request(0, 0.25),
            TIME_SLACK,
        ),
        "Memory gained while asking, over the loaded questions": (long.growth / long.loaded, 1),
    } | handle_bounds(long)


def handle_bounds(soak: Soak) -> dict[str, tuple[float, float]]:
    early, late = soak.stretch(0, 0.25), soak.stretch(0.75, 1)
    return {
        "Open files, last quarter less first": (_most_files(late) - _most_files(early), _SPARE),
        "Sockets, with model and judge at full concurrency": (soak.sockets, 2 * CONCURRENCY + _SPARE),
    }


def _most_files(samples: list[Sample]) -> int:
    return max(sample.files for sample in samples)


def describe(soak: Soak) -> str:
    return (
        f"{soak.count:,} questions, {soak.requests:,} requests: {soak.seconds:.0f} s, "
        f"{soak.cpu:.1f} s of CPU; peak {soak.peak / 1e6:.0f} MB, "
        f"gained while asking {soak.growth / 1e6:.0f} MB, questions alone {soak.loaded / 1e6:.0f} MB; "
        f"at most {_most_files(soak.samples)} open files and {soak.sockets} sockets"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__.splitlines()[0])
    parser.add_argument("--questions", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if sys.platform != "linux":
        return print("skipped: open files are counted in Linux's /proc")
    print("Against the simulator.", flush=True)
    soaks = []
    for count in (arguments.questions // 10, arguments.questions):
        soaks.append(asyncio.run(measure(count, arguments.seed)))
        print(describe(soaks[-1]), flush=True)
    short, long = soaks
    added = (long.peak - short.peak) / (long.count - short.count)
    print(f"A question adds {added:.0f} bytes to the peak, and takes {long.loaded / long.count:.0f} alone.")
    figures = bounds(short, long)
    for name, (value, most) in figures.items():
        print(f"{name:56} {value:6.3g}  at most {most:<5g} {'passed' if value <= most else 'FAILED'}")
    sys.exit(any(value > most for value, most in figures.values()))


if __name__ == "__main__":
    main()
