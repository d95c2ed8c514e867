"""Reading a run folder. It takes no lock, so it works while the run is going."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from asynceval.core.collector import collector_paused
from asynceval.core.errors import UsageError
from asynceval.core.records import Grading, Manifest, Record
from asynceval.core.results import RunResults
from asynceval.store import lines
from asynceval.store.history import History
from asynceval.store.manifest import MANIFEST, read_experiment, read_manifest
from asynceval.store.questions import QUESTIONS, Entry, from_row, read_rows

CHECK_TRIALS = "check-trials"


def holds_check(path: Path) -> bool:
    """The runs of `asynceval check` test an endpoint, and belong in no table."""
    return os.path.isdir(path / CHECK_TRIALS)  # noqa: PTH112 - never raises


def find_runs(path: Path) -> list[Path]:
    """The runs of an experiment folder, or those in a plain folder such as `runs`; else the path itself."""
    if listed := read_experiment(path):
        return listed
    _, folders, files = next(os.walk(path), (path, [], []))
    inner = [
        path / name for name in sorted(folders) if MANIFEST not in files and not holds_check(path / name)
    ]
    found = (run for folder in inner for run in read_experiment(folder) or [folder])
    return [run for run in found if os.path.isfile(run / MANIFEST)] or [path]  # noqa: PTH113 - never raises


def read_run(path: Path, grading: Grading | None = None, *, whole: bool = False) -> RunResults:
    """`whole` adds the answered questions that the latest selection leaves out."""
    manifest = read_manifest(path)
    with collector_paused():
        # A writer stores questions before the invocation that selects them, so read in the other order.
        history = History.read(path)
        entries = {row["id"]: from_row(row) for row in read_rows(path)}
        run = assemble(path, manifest, history, entries, grading)
        return _with_unselected(run, history, entries) if whole and run.unselected else run


def _with_unselected(run: RunResults, history: History, entries: Mapping[str, Entry]) -> RunResults:
    """Each is graded as it last was, and they stand in the order of the widest selection."""
    invocations = [record for record in read_records(run.path) if record["type"] == "invocation"]
    latest = {name: invocation for invocation in invocations for name in invocation["selected"]}
    selected = set(run.invocation["selected"])
    invocations.sort(key=lambda invocation: -len(invocation["selected"]))
    names = [
        name
        for name in dict.fromkeys(name for invocation in invocations for name in invocation["selected"])
        if name in entries and (name in selected or entries[name].reply_key(0) in history.replies)
    ]
    trials = min(latest[name]["trials"] for name in names)
    population = max((one["population"] for one in invocations), key=lambda one: one["questions"])
    return replace(
        run,
        invocation=run.invocation | {"selected": names, "population": population, "trials": trials},
        results=[
            history.result(entries[name], trial, latest[name]["grading"])
            for name in names
            for trial in range(trials)
        ],
        unselected=0,
    )


def assemble(
    path: Path, manifest: Manifest, history: History, entries: Mapping[str, Entry], grading: Grading | None
) -> RunResults:
    invocation = history.invocation
    if invocation is None:
        raise UsageError(f"The journal in {path} records no run yet. Start the run again, then score it.")
    selected = invocation["selected"][: history.stop.get("questions") if history.stop else None]
    if missing := next((name for name in selected if name not in entries), None):
        raise UsageError(
            f"{path / QUESTIONS} has lost question {missing!r}. "
            "Run the same command again to restore it; no reply is bought twice."
        )
    grading = grading or invocation["grading"]
    trials = range(invocation["trials"])
    others = entries.keys() - invocation["selected"] if len(entries) > len(selected) else ()
    return RunResults(
        path=path,
        manifest=manifest | {"simulated": manifest["simulated"] or history.simulated},
        invocation=invocation,
        grading=grading,
        results=[history.result(entries[name], trial, grading) for name in selected for trial in trials],
        spend=history.spend,
        stop=history.stop,
        served_by=history.served_by,
        warnings=history.warnings,
        unselected=sum(
            entries[name].reply_key(0) in history.replies and not entries[name].question.rotation_of
            for name in others
        ),
    )


def read_records(path: Path) -> Iterator[Record]:
    return (record for _, record in lines.scan(path / lines.JOURNAL) if record and "type" in record)


def read_prompts(path: Path) -> dict[str, str]:
    return {row["id"]: row.get("prompt", "") for row in read_rows(path)}


class RecordReader:
    """Fetches the whole records that results point to."""

    def __init__(self, path: Path) -> None:
        self._file = (path / lines.JOURNAL).open("rb")

    def at(self, offset: int) -> dict[str, Any]:
        self._file.seek(offset)
        return lines.decode(self._file.readline()) or {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()


class FolderView:
    """A run folder as it stands, or as it would with some more records. It never writes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reader: RecordReader | None = None
        self._unwritten: list[Any] = []
        with collector_paused():
            self.history = History.read(path)

    def record(self, record: Record) -> None:
        self._unwritten.append(record)
        self.history.apply(record, -len(self._unwritten))

    def at(self, offset: int) -> dict[str, Any]:
        if offset < 0:
            return dict(self._unwritten[-offset - 1])
        self._reader = self._reader or RecordReader(self.path)
        return self._reader.at(offset)

    def close(self) -> None:
        if self._reader:
            self._reader.__exit__()
