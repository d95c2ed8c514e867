"""Run folders, and all that is read from them. Nothing here needs a network, a dataset or a key."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from asynceval.api.showing import Viewable, each_shown, shown, warn
from asynceval.core.errors import UsageError
from asynceval.core.results import PassMark, RunResults
from asynceval.scoring.shapes import AblationTable, Comparison, Scorecard

if TYPE_CHECKING:
    from rich.console import RenderableType

    from asynceval.scoring.leaderboard import Leaderboard

AnyPath: TypeAlias = str | os.PathLike[str]
Runs: TypeAlias = "AnyPath | Run | Iterable[AnyPath | Run]"


class Run(Viewable):
    """A run folder, as it stood when it was loaded."""

    def __init__(self, results: RunResults) -> None:
        self._results = results

    @property
    def path(self) -> Path:
        return self._results.path

    def score(self, *, pass_mark: str | None = None) -> Scorecard:
        """What `asynceval score --json` prints. `pass_mark`, such as ">=3", replaces the run's own."""
        from asynceval.scoring.scorecard import score_run

        return score_run(
            self._results, None if pass_mark is None else PassMark.of(self._results.grading, str(pass_mark))
        )

    def rows(self) -> list[dict[str, Any]]:
        """One for each question and trial, ready for `pandas.DataFrame`."""
        from asynceval.report.rows import result_rows

        return result_rows(self._results)

    def export(self, out: AnyPath, *, submission: bool = False) -> Path:
        """As `asynceval export`: the file's ending picks the format."""
        from asynceval.report.exporting import export_runs

        export_runs([self._results], Path(out), warn, submission=submission)
        return Path(out)

    def report(self, out: AnyPath = "report.html", *, thumbnails: bool = True) -> Path:
        """Writes one HTML file that opens offline."""
        return Experiment([self]).report(out, thumbnails=thumbnails)

    def __rich__(self) -> "RenderableType":
        from asynceval.report.terminal import scorecard_view

        return scorecard_view(self.score())

    def __repr__(self) -> str:
        return f"<Run {self._results.manifest['label']!r} in {str(self.path)!r}>"


class Experiment(Viewable, Sequence[Run]):
    """Several runs: a sequence, by task, then model, then condition."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self._runs = list(runs)
        self._results = [run._results for run in self._runs]

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> "Experiment": ...
    def __getitem__(self, index: int | slice) -> "Run | Experiment":
        return Experiment(self._runs[index]) if isinstance(index, slice) else self._runs[index]

    @property
    def complete(self) -> bool:
        return all(run.score()["complete"] for run in self)

    def rows(self) -> list[dict[str, Any]]:
        """Every run's rows, each with its `benchmark` as the table names it, unless a tag has that name."""
        from asynceval.scoring.benchmarks import by_benchmark

        return [
            {"benchmark": title} | row
            for title, members in by_benchmark(self._results).items()
            for results in members
            for row in Run(results).rows()
        ]

    def table(self, out: AnyPath | None = None, *, published: bool = False) -> "Leaderboard":
        """What `asynceval table --json` prints. `out` also writes it, to .md, .tex, .csv or .json."""
        from asynceval.report.leaderboard import write_leaderboard
        from asynceval.report.terminal import leaderboard_view
        from asynceval.scoring.leaderboard import leaderboard

        board = leaderboard(self._results)
        if out is not None:
            write_leaderboard(board, Path(out), published=published)
        return shown(board, partial(leaderboard_view, published=published))

    def compare(
        self, baseline: "Runs | None" = None, *, fail_if_worse: float | None = None
    ) -> list[Comparison]:
        """As `asynceval compare --json`, for each benchmark. With `fail_if_worse`, each has a `gate`."""
        from asynceval.report.terminal import comparison_view
        from asynceval.scoring.baseline import comparisons

        baselines = None if baseline is None else load_experiment(baseline)._results
        return each_shown(comparisons(self._results, baselines, fail_if_worse, warn), comparison_view)

    def ablations(self) -> list[AblationTable]:
        """As `asynceval ablate --json`: the paired drops, for each benchmark and model."""
        from asynceval.report.terminal import ablation_view
        from asynceval.scoring.benchmarks import by_benchmark
        from asynceval.scoring.comparison import ablation_drops

        alike: dict[tuple[str, str], list[RunResults]] = {}
        for title, members in by_benchmark(self._results).items():
            for run in sorted(members, key=_is_ablated):
                model = run.manifest.get("config", {}).get("model", {}).get("label", run.manifest["model"])
                alike.setdefault((title, model), []).append(run)
        groups = [runs for runs in alike.values() if _is_ablated(runs[-1]) and not _is_ablated(runs[0])]
        if not groups:
            raise UsageError("No run here has an ablation and its baseline. Use run_suite(..., ablate=True).")
        return each_shown(list(map(ablation_drops, groups)), ablation_view)

    def export(self, out: AnyPath) -> Path:
        """Writes the papers' tables to .md or .tex."""
        from asynceval.report.exporting import export_runs

        export_runs(self._results, Path(out), warn)
        return Path(out)

    def report(self, out: AnyPath = "report.html", *, thumbnails: bool = True) -> Path:
        """Writes one HTML file that opens offline."""
        from asynceval.report.html import write_report

        write_report(self._results, Path(out), thumbnails=thumbnails)
        return Path(out)

    def __rich__(self) -> "RenderableType":
        from asynceval.report.terminal import leaderboard_view

        return leaderboard_view(self.table())

    def __repr__(self) -> str:
        return f"<Experiment of {self._runs!r}>"


def load_run(path: AnyPath) -> Run:
    """Opens a finished, interrupted or running folder."""
    from asynceval.store import read_run

    return Run(read_run(Path(path)))


def load_experiment(*sources: Runs) -> Experiment:
    """The runs of these experiment folders, run folders, `Run`s and `Experiment`s, each once."""
    from asynceval.store import find_runs

    runs: dict[Path, Run] = {}
    for source in sources:
        for one in [source] if isinstance(source, str | os.PathLike | Run) else source:
            for run in [one] if isinstance(one, Run) else map(load_run, find_runs(Path(one))):
                runs[run.path.resolve()] = run
    if not runs:
        raise UsageError("No run is given. Name a run folder or an experiment folder.")
    return Experiment(runs.values())


def _is_ablated(run: RunResults) -> bool:
    return bool(run.manifest["settings"].get("ablation"))
