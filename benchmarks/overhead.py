"""CPU per text request, journal on, against a bare aiohttp loop and inspect-ai.

    python -m benchmarks.overhead --inspect peers/bin/python

Ours is a whole run: reading the questions, ordering, asking, journalling, grading and scoring. The server is
in another process. inspect-ai lives in an environment of its own: pip install inspect-ai openai
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp

import asynceval
from benchmarks.frames_server import trivial_server

CONCURRENCY = 64


def write_questions(path, count, **columns):
    with path.open("w") as file:
        for i in range(count):
            row = {
                "id": f"q{i}",
                "question": f"Which colour is thing {i}?",
                "options": ["red", "blue"],
                "answer": "A",
            }
            file.write(json.dumps(row | {name: value(i) for name, value in columns.items()}) + "\n")
    return path


async def bare_loop(url, count):
    numbers = iter(range(count))

    async def worker(session):
        for i in numbers:
            body = {"model": "x", "messages": [{"role": "user", "content": f"Which colour is thing {i}?"}]}
            async with session.post(f"{url}/chat/completions", json=body) as response:
                assert (await response.json())["choices"][0]["message"]["content"] == "A"

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(worker(session) for _ in range(CONCURRENCY)))


def ours(url, data, count):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"model": "openai-compatible/x", "base_url": url, "concurrency": CONCURRENCY}
        card = asynceval.run(
            "custom", data=data, out=Path(folder, "run"), cache_dir=folder, **settings
        ).score()
    assert card["counts"]["correct"] == count


def cpu_per_request(work, count):
    began = time.process_time()
    work()
    return (time.process_time() - began) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--questions", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inspect", metavar="PYTHON")
    parser.add_argument("--inspect-questions", type=int, default=2_000)
    given = parser.parse_args()
    count = given.questions
    with trivial_server() as address, tempfile.TemporaryDirectory() as folder:
        url, data = f"{address}/model", write_questions(Path(folder, "q.jsonl"), count)
        ours(url, write_questions(Path(folder, "warm-up.jsonl"), 10), 10)
        rounds = [
            (
                cpu_per_request(lambda: asyncio.run(bare_loop(url, count)), count),
                cpu_per_request(lambda: ours(url, data, count), count),
            )
            for _ in range(given.repeats)
        ]
        bare, engine = map(median, zip(*rounds, strict=True))
        print(f"{count:,} text questions, medians of {given.repeats}; CPU per request")
        print(f"  bare aiohttp {1e6 * bare:8.0f} us")
        print(f"  asynceval    {1e6 * engine:8.0f} us   {engine / bare:.2f}x bare (target: at most 3)")
        if given.inspect:
            script = Path(__file__).with_name("overhead_inspect.py")
            command = [
                given.inspect,
                "-I",
                script,
                url,
                str(given.inspect_questions),
                str(CONCURRENCY),
                folder,
            ]
            peer = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
            print(
                f"  inspect-ai   {1e6 * peer:8.0f} us   {peer / engine:.0f}x ours (target: at least 20), "
                f"on {given.inspect_questions:,} questions"
            )


if __name__ == "__main__":
    main()
