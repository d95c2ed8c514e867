"""How quickly `asynceval view` answers with 100,000 results, and what following a run costs.

    python -m benchmarks.view_speed [--results 100000] [--runs 5]

The run folders are made up: no model is asked. It needs playwright, and chromium on the PATH.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from asynceval.core.question import Question
from benchmarks.report_size import VARIANTS, chromium, made_up_words, write_run

FOLLOWED_SECONDS = 60
HELD_BACK = 0.1
"""The share of each journal that arrives while the page is open."""


def write_runs(folder, results, runs):
    """Returns some of the words that the replies hold."""
    chance = random.Random(0)
    words = made_up_words(chance)
    questions = [
        Question(
            id=f"q{number}",
            text=" ".join(chance.choices(words, k=20)),
            answer="The ball rolls left.",
            group=str(number // len(VARIANTS)),
            tags={"variant": VARIANTS[number % len(VARIANTS)]},
        )
        for number in range(results // runs)
    ]

    def answer(question):
        return chance.choice(["right", "right", "wrong"]), " ".join(chance.choices(words, k=100))

    for number in range(runs):
        write_run(folder / f"run-{number}", questions, answer, model=f"made-up/model-{number}")
    return words[:3]


@contextmanager
def viewer(folder):
    command = [sys.executable, "-m", "asynceval", "view", str(folder), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


def cpu(process):
    return sum(process.cpu_times()[:2])


def follow(page, server, tails):
    """Appends the journals' tails at an even pace. Returns the viewer's share of a core meanwhile."""
    started, before = time.perf_counter(), cpu(server)
    for second in range(FOLLOWED_SECONDS):
        for path, tail in tails.items():
            with path.open("ab") as file:
                start, end = (len(tail) * step // FOLLOWED_SECONDS for step in (second, second + 1))
                file.write(tail[start:end])
        time.sleep(1)
    share = (cpu(server) - before) / (time.perf_counter() - started)
    page.wait_for_function("() => !document.querySelector('.lead').textContent.includes('so far')")
    return share


def actions(page, url, words):
    search, first = page.get_by_role("searchbox"), page.locator(".question").first
    return {
        "fetching the page": lambda: page.request.get(url).body(),
        "the next page": page.get_by_role("button", name="Next").click,
        "opening a question": lambda: (first.click(), first.locator(".answer").first.wait_for()),
        "a filter": page.get_by_role("radio", name="Wrong").check,
        "searching for a word": lambda: search.fill(words[0]),
        "for three words": lambda: search.fill(" ".join(words)),
        "for one letter": lambda: search.fill("e"),
        "for a missing word": lambda: search.fill("nowhere-to-be-found"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--results", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        words, tails = write_runs(Path(scratch), options.results, options.runs), {}
        for path in Path(scratch).glob("*/journal.jsonl"):
            whole = path.read_bytes()
            cut = int(len(whole) * (1 - HELD_BACK))
            path.write_bytes(whole[:cut])
            tails[path] = whole[cut:]
        with viewer(scratch) as (url, server):
            page, started = browser.new_page(), time.perf_counter()
            page.set_default_timeout(600_000)
            page.goto(url)
            page.locator(".question").first.wait_for()
            print(f"{options.results:,} made-up results in {options.runs} run(s)")
            print(f"loading: {time.perf_counter() - started:.1f} s; the viewer's CPU {cpu(server):.1f} s")
            share = follow(page, server, tails)
            print(f"following: {share:.0%} of a core, and {server.memory_info().rss / 1e6:.0f} MB")
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

            def busy():
                metrics = devtools.send("Performance.getMetrics")["metrics"]
                return cpu(server) + next(one["value"] for one in metrics if one["name"] == "TaskDuration")

            print("share of the 1 s bound, by the clock and in CPU time (the page's and the viewer's):")
            for name, act in actions(page, url, words).items():
                before, started = busy(), time.perf_counter()
                act()
                page.evaluate("new Promise(requestAnimationFrame)")
                print(f"  {name:<22}{time.perf_counter() - started:5.2f} {busy() - before:5.2f}")


if __name__ == "__main__":
    main()
