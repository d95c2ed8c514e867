"""The commands that read run folders. None needs a network, a dataset or a key."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from asynceval.cli.options import JSON, PATH, command
from asynceval.cli.status import FAILED, INCOMPLETE

if TYPE_CHECKING:
    from asynceval.core.results import RunResults

_RUNS = click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=PATH)


def read_runs(folders: Sequence[Path], *, whole: bool = False) -> list["RunResults"]:
    from asynceval.store import find_runs, read_run
    from asynceval.store.reading import holds_check

    named = [folder for folder in folders if not holds_check(folder)] or folders  # `runs/*` takes in checks.
    paths = {path.resolve(): path for folder in named for path in find_runs(folder)}
    return [read_run(path, whole=whole) for path in paths.values()]


def show_scores(runs: Sequence["RunResults"], *, as_json: bool, pass_mark: str | None = None) -> None:
    from asynceval.cli.output import show
    from asynceval.core.collector import collector_paused
    from asynceval.core.results import PassMark
    from asynceval.report.terminal import scorecard_view
    from asynceval.scoring.scorecard import score_run

    with collector_paused():
        cards = [score_run(run, PassMark.of(run.grading, pass_mark)) for run in runs]
    if as_json and len(cards) > 1:
        show(cards, str, as_json=True)
        return
    for card in cards:
        show(card, scorecard_view, as_json=as_json)


@command(JSON)
@click.argument("folder", metavar="RUN", type=PATH)
@click.option(
    "--pass-mark", metavar="MARK", help="The judge's score that counts as right, such as '>=3'; or 'mean'."
)
@click.option(
    "--all", "whole", is_flag=True, help="Also score questions that only an earlier command selected."
)
@click.option(
    "--reference",
    multiple=True,
    type=PATH,
    metavar="FOLDER",
    help="Other models' runs, which narrow a sample's 95% CI.",
)
def score(folder: Path, pass_mark: str | None, whole: bool, reference: Sequence[Path], as_json: bool) -> None:
    """Show a run's scores, whether it has finished or not.

    RUN is the folder that `asynceval run` printed, or one that holds several.
    """
    runs = read_runs([folder], whole=whole)
    if reference:
        from asynceval.engine.references import read_references, with_references

        others = read_references(reference)
        runs = [with_references(run, others) for run in runs]
    show_scores(runs, as_json=as_json, pass_mark=pass_mark)


@command(JSON)
@_RUNS
@click.option(
    "--baseline", type=PATH, metavar="RUN", help="Compare each run with this one, and list changed answers."
)
@click.option(
    "--fail-if-worse",
    type=float,
    metavar="POINTS",
    help="Exit with 4 if a run is worse than the baseline by more than this, with 95% confidence.",
)
def compare(
    folders: Sequence[Path], baseline: Path | None, fail_if_worse: float | None, as_json: bool
) -> None:
    """Rank runs, and test whether their differences are real.

    Each RUN is a run's folder, or one that holds several. Runs are compared within each benchmark, on the
    questions that they share.
    """
    from asynceval.cli.output import notify, show
    from asynceval.report.terminal import comparison_view
    from asynceval.scoring.baseline import comparisons

    runs = read_runs(folders)
    found = comparisons(runs, read_runs([baseline]) if baseline else None, fail_if_worse, notify)
    if as_json:
        show(found if len(found) > 1 else found[0], str, as_json=True)
    else:
        for comparison in found:
            show(comparison, comparison_view)
    verdicts = {comparison["gate"]["verdict"] for comparison in found if "gate" in comparison}
    if verdicts - {"passed"}:
        for verdict, words in (("failed", "FAILED"), ("incomplete", "NOT DECIDED")):
            titles = dict.fromkeys(one["title"] for one in found if one["gate"]["verdict"] == verdict)
            if titles and len(found) > 1:  # Or a log could end on another benchmark's PASSED.
                notify(f"{words} on {', '.join(titles)}.")
        raise click.exceptions.Exit(INCOMPLETE if "incomplete" in verdicts else FAILED)


@command(JSON)
@click.argument("folders", metavar="FOLDER...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="Write it to a .md, .tex, .csv or .json file.")
@click.option(
    "--published", is_flag=True, help="Add the figures from the benchmarks' papers, marked as such."
)
def table(folders: Sequence[Path], out: Path | None, published: bool, as_json: bool) -> None:
    """Show a table of models by benchmarks.

    Each FOLDER is a run's folder, or one that holds several, such as runs. The table gives 95% confidence
    intervals, the best model in each column, the mean and the cost.
    """
    from asynceval.cli.output import show
    from asynceval.core.collector import collector_paused
    from asynceval.report.leaderboard import write_leaderboard
    from asynceval.report.terminal import leaderboard_view
    from asynceval.scoring.leaderboard import leaderboard

    with collector_paused():
        board = leaderboard(read_runs(folders))
    if out:
        write_leaderboard(board, out, published=published)
    if out and not as_json:
        click.echo(click.format_filename(out))
    else:
        show(board, partial(leaderboard_view, published=published), as_json=as_json)


@command([])
@_RUNS
@click.option(
    "--out",
    type=PATH,
    default="report.html",
    show_default=True,
    metavar="FILE.html",
    help="Where to write it.",
)
@click.option("--thumbnails/--no-thumbnails", default=True, help="Show the frames that the model saw.")
def report(folders: Sequence[Path], out: Path, thumbnails: bool) -> None:
    """Write one HTML file, for one run or several, that opens offline."""
    from asynceval.report.html import write_report

    write_report(read_runs(folders), out, thumbnails=thumbnails)
    click.echo(click.format_filename(out))


@command([])
@_RUNS
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Its extension picks the format.")
@click.option("--submission", is_flag=True, help="Write only ids and answers, as a leaderboard takes them.")
def export(folders: Sequence[Path], out: Path, submission: bool) -> None:
    """Export per-question results, paper tables or a submission.

    One run's questions go to .csv, .jsonl, .parquet or .xlsx, and its submission to .csv, .json or .jsonl.
    The tables of any runs go to .md or .tex.
    """
    from asynceval.cli.output import notify
    from asynceval.report.exporting import export_runs

    export_runs(read_runs(folders), out, notify, submission=submission)
    click.echo(click.format_filename(out))
