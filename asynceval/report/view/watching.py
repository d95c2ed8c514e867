"""Finding run folders, following them, and drawing the page again when they change. All of it blocks."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asynceval.core.collector import collector_paused
from asynceval.core.errors import UsageError
from asynceval.core.results import RunResults
from asynceval.report.html.activity import Activity
from asynceval.report.html.grouping import Benchmark, RunFiles, group_runs
from asynceval.report.html.page import Page
from asynceval.report.html.progress import Progress
from asynceval.scoring.scorecard import score_run
from asynceval.scoring.shapes import Scorecard
from asynceval.store.following import Follower
from asynceval.store.lines import JOURNAL
from asynceval.store.reading import holds_check

_DEEPEST = 3
"""A folder of experiments, an experiment, a benchmark, a run."""
_VERSION_MARK = "data-version"


@dataclass(frozen=True)
class Listing:
    """A benchmark's questions, and the versions of the page in which they changed."""

    benchmark: Benchmark
    shape: list[object]
    """While it is the same, so are the runs and the order of the questions."""
    since: int
    changed: dict[str, int]
    """By question id, for those that changed after `since`."""


@dataclass(frozen=True)
class Snapshot:
    version: int = 0
    page: bytes = b""
    listings: dict[str, Listing] = field(default_factory=dict)


class Watcher:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.page = Page(live=True)
        self.snapshot = Snapshot()
        """Replaced whole, so other threads can read it."""
        self._folders = folders
        self._followed: dict[Path, _Followed] = {}
        self._read: list[RunResults] = []
        self._benchmarks: list[Benchmark] = []
        self._problems: list[str] = []
        self._html = ""
        for folder in folders:
            _check(folder)

    def refresh(self, *, rescore: bool = True) -> None:
        """Without `rescore`, only the runs' rates, waits and errors are brought up to date."""
        # From the clock, so that a page left open across a restart cannot take old data for new.
        version = max(self.snapshot.version + 1, time.time_ns() // 1000)
        changed = False
        if rescore:
            with collector_paused():
                runs, self._problems = self._read_runs()
                if changed := list(map(id, runs)) != list(map(id, self._read)):
                    self._read = runs
                    self._benchmarks = group_runs(runs, lambda run: self._followed[run.path].scored(run))
        else:
            for followed in self._followed.values():
                with suppress(OSError):  # The next scoring reports it.
                    followed.follower.read_on()
        progress = Progress([run for one in self._benchmarks for run in one.runs], time.time())
        html = self.page.render(self._benchmarks, progress, problems=self._problems)
        if changed or html != self._html:
            self._html = html
            page = html.replace(f"<body {_VERSION_MARK}", f'<body {_VERSION_MARK}="{version}"', 1).encode()
            listings = {one.key: self._listing(one, version) for one in self._benchmarks}
            self.snapshot = Snapshot(version, page, listings)

    def _read_runs(self) -> tuple[list[RunResults], list[str]]:
        """The oldest first, so that a new run takes no number from another."""
        paths = {path.resolve(): path for folder in self._folders for path in _run_folders(folder)}.values()
        self._followed = {path: self._followed.get(path) or _Followed(path) for path in paths}
        runs, problems = [], []
        for followed in self._followed.values():
            try:
                if run := followed.follower.read():
                    runs.append(run)
            except UsageError as error:
                problems.append(str(error))
        return sorted(runs, key=lambda run: run.manifest["created"]), problems

    def _listing(self, benchmark: Benchmark, version: int) -> Listing:
        shape: list[object] = [
            (run.label, run.files, run.data.invocation, len(run.data.results)) for run in benchmark.runs
        ]
        before = self.snapshot.listings.get(benchmark.key)
        if before is None or before.shape != shape:
            return Listing(benchmark, shape, version, {})
        if before.benchmark.state == benchmark.state:
            return before
        changed = {
            new.question.id: version
            for earlier, later in zip(before.benchmark.runs, benchmark.runs, strict=True)
            if earlier.data is not later.data
            for old, new in zip(earlier.data.results, later.data.results, strict=True)
            if old != new
        }
        return Listing(benchmark, shape, before.since, before.changed | changed)


class _Followed:
    """One run folder, scored again only when it has changed."""

    def __init__(self, path: Path) -> None:
        self.follower = Follower(path, Activity)
        self._data: RunResults | None = None
        self._described: object = None

    def scored(self, data: RunResults) -> tuple[Scorecard, RunFiles]:
        follower = self.follower
        if self._described != (described := (follower.described, follower.fold)):
            self._described, self._files = described, RunFiles(data.path, follower.fold)
        if self._data is not data:
            self._data, self._card = data, score_run(data)
        return self._card, self._files


def _run_folders(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    _, folders, files = next(os.walk(folder), (folder, [], []))
    if JOURNAL in files:
        yield folder
    elif depth and not holds_check(folder):
        for name in sorted(folders):
            if not name.startswith("."):
                yield from _run_folders(folder / name, depth - 1)


def _check(folder: Path) -> None:
    """An empty folder is watched, as a run may be about to start there."""
    _, folders, files = next(os.walk(folder), (None, ["missing"], []))
    if (folders or files) and not any(_run_folders(folder)):
        raise UsageError(
            f"There are no runs in {folder}. "
            "Give the folder that `asynceval run` printed, or one that holds it."
        )
