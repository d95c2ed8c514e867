"""Reading a run folder. It takes no lock, so it works while the run is going."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from asynceval.core.collector import collector_paused
from asynceval.core.errors import UsageError
from asynceval.core.records import Grading, Manifest, Record
from asynceval.core.results import RunResults
from asynceval.store import lines
from asynceval.store.history import History
from asynceval.store.manifest import read_experiment, read_manifest
from asynceval.store.questions import QUESTIONS, Entry, from_row, read_rows, video_digests


def find_runs(path: Path) -> list[Path]:
    """The runs of an experiment folder, or else the path itself."""
    return read_experiment(path) or [path]


def read_run(path: Path, grading: Grading | None = None) -> RunResults:
    manifest = read_manifest(path)
    with collector_paused():
        # A writer stores questions before the invocation that selects them, so read in the other order.
        history = History.read(path)
        entries = {row["id"]: from_row(row) for row in read_rows(path)}
        return assemble(path, manifest, history, entries, grading)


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
    )


def read_records(path: Path) -> Iterator[Record]:
    return (record for _, record in lines.scan(path / lines.JOURNAL) if record and "type" in record)


def read_prompts(path: Path) -> dict[str, str]:
    return {row["id"]: row.get("prompt", "") for row in read_rows(path)}


def read_video_digests(path: Path) -> dict[str, list[str]]:
    return {row["id"]: video_digests(row) for row in read_rows(path)}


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
