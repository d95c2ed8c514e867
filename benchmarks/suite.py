"""5 models on 10 benchmarks, against the simulator in another process: decodes, quota, memory and CPU.

python -m benchmarks.suite [--questions 2000] [--rpm 6000] [--only budget|no-budget]

The yardstick is one model on one of the benchmarks, at the suite's whole rate of requests. Start-up is taken
off both. The suite decodes and the yardstick finds its frames cached, which counts against the suite.
The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import json
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from asynceval.simulator import Simulator, SimulatorSettings
from benchmarks.faults.questions import write_noise, write_rows
from benchmarks.faults.verdicts import expect

MODELS, BENCHMARKS, QUESTIONS_PER_VIDEO = 5, 10, 20
_WATCHED = """
import atexit, json, pathlib, re, runpy, sys, time
from asynceval.media import MediaLibrary

decoded, run_job, out = [], MediaLibrary._run, pathlib.Path(sys.argv.pop(1))
MediaLibrary._run = lambda self, source, *job: decoded.append(source.path) or run_job(self, source, *job)

@atexit.register
def report():
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
    out.write_text(json.dumps({"cpu": time.process_time(), "peak": peak, "decoded": decoded}))

runpy.run_module("asynceval", run_name="__main__")
"""


@dataclass(frozen=True)
class Measured:
    cpu: float
    peak: int
    decoded: list[str]
    answered: dict[str, list[float]]
    """When each of a model's answered requests arrived."""

    @property
    def requests(self) -> int:
        return sum(map(len, self.answered.values()))

    def cpu_per_request(self, start_up: "Measured") -> float:
        return (self.cpu - start_up.cpu) / (self.requests - start_up.requests)

    def quota_used(self, rpm: float) -> float:
        """By the model that used least, from the suite's first request to that model's last."""
        began = min(times[0] for times in self.answered.values())
        return min(60 * (len(times) - 1) / (times[-1] - began) / rpm for times in self.answered.values())


def write_data(folder: Path, questions: int) -> int:
    """Each benchmark shares half of its videos with the next, at another frame count. Counts the videos."""
    each, videos = max(questions // QUESTIONS_PER_VIDEO, 1), set()
    for benchmark in range(BENCHMARKS):
        rows = [
            {
                "id": f"b{benchmark}q{number}",
                "question": f"What happens in scene {number} of set {benchmark}?",
                "options": ["it falls", "it rises", "nothing"],
                "answer": "ABC"[number % 3],
                "video": f"v{benchmark * each // 2 + number % each}.mp4",
            }
            for number in range(questions)
        ]
        write_rows(folder / f"b{benchmark}.jsonl", rows)
        videos |= {row["video"] for row in rows}
    for name in videos:
        write_noise(folder / name, name)
    return len(videos)


async def measure(
    folder: Path, cache: Path, models: int, benchmarks: int, rpm: float, *flags: str
) -> Measured:
    config = folder / "suite.toml"
    config.write_text(
        "".join(
            f'[[tasks]]\nname = "custom"\ntitle = "b{n}"\ndata = "b{n}.jsonl"\nframes = {4 + n % 2}\n'
            for n in range(benchmarks)
        )
    )
    async with Simulator(SimulatorSettings(rpm=rpm, latency=0.1, reply="A")) as simulator:
        arguments = ["run", "--config", config, "--out", tempfile.mkdtemp(dir=folder), "--cache-dir", cache]
        arguments += [f"--model=openai-compatible/simulated-{n}" for n in range(models)]
        arguments += ["--base-url", f"{simulator.url}/v1", "--rpm", rpm, "--price", "1,4", *flags]
        child = await asyncio.create_subprocess_exec(
            *map(str, [sys.executable, "-c", _WATCHED, folder / "measured.json", *arguments]),
            cwd=folder,
            env={},
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        messages = (await child.communicate())[1].decode()
    expect(child.returncode == 0, f"exit status {child.returncode}:\n{messages[-2000:]}")
    answered: dict[str, list[float]] = {}
    for entry in simulator.ledger.billed():
        answered.setdefault(entry.model, []).append(entry.time)
    return Measured(**json.loads((folder / "measured.json").read_text()), answered=answered)


async def check(folder: Path, questions: int, videos: int, rpm: float, *flags: str) -> bool:
    cache = Path(tempfile.mkdtemp(dir=folder))
    suite = await measure(folder, cache, MODELS, BENCHMARKS, rpm, *flags)
    expect(suite.requests == MODELS * BENCHMARKS * questions, f"{suite.requests:,} replies were bought")

    async def single(*more: str) -> Measured:
        runs = [await measure(folder, cache, 1, 1, MODELS * rpm, *flags, *more) for _ in range(3)]
        return sorted(runs, key=lambda run: run.cpu)[1]

    start_up = await single("--sample=1")
    ours, theirs = suite.cpu_per_request(start_up), (await single()).cpu_per_request(start_up)
    decodes, used = Counter(suite.decoded), suite.quota_used(rpm)
    figures = {
        f"{decodes.total():,} decodes of {videos:,} videos": decodes.total() == len(decodes) == videos,
        f"{used:.1%} of the least used quota": used >= 0.95,
        f"{suite.peak / 1e6:.0f} MB at the peak": suite.peak < 500e6,
        f"{ours / theirs:.2f}x the CPU per request, at {ours * 1e6:,.0f} µs": 0 < ours <= 1.2 * theirs,
    }
    for figure, met in figures.items():
        print(f"  {figure:60}{'passed' if met else 'MISSED'}", flush=True)
    return all(figures.values())


def main() -> None:
    modes = {"no-budget": [], "budget": ["--budget=1000000"]}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__.splitlines()[0])
    parser.add_argument("--questions", type=int, default=2000, help="in each benchmark")
    parser.add_argument("--rpm", type=float, default=6000, help="each model's quota")
    parser.add_argument("--only", choices=list(modes))
    arguments = parser.parse_args()
    if sys.platform != "linux":
        return print("skipped: peak memory is read from Linux's /proc")
    met = []
    with tempfile.TemporaryDirectory(prefix="asynceval-suite-") as scratch:
        videos = write_data(Path(scratch), arguments.questions)
        for mode in [arguments.only] if arguments.only else modes:
            print(f"Against the simulator, {mode}, {arguments.rpm:g} requests a minute each:", flush=True)
            work = check(Path(scratch), arguments.questions, videos, arguments.rpm, *modes[mode])
            met.append(asyncio.run(work))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
