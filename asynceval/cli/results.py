"""The commands that read run folders. None needs a network, a dataset or a key."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from asynceval.cli.options import JSON, PATH, command
from asynceval.core.errors import UsageError

if TYPE_CHECKING:
    from asynceval.core.results import RunResults

_RUNS = click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=PATH)
_TABLE_STYLES: dict[str, Literal["markdown", "latex"]] = {".md": "markdown", ".tex": "latex"}


def read_runs(folders: Iterable[Path]) -> list["RunResults"]:
    from asynceval.store import find_runs, read_run

    paths = {path.resolve(): path for folder in folders for path in find_runs(folder)}
    return [read_run(path) for path in paths.values()]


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
@click.option("--pass-mark", metavar="MARK", help="Score with another pass mark, such as '>=3' or 'mean'.")
def score(folder: Path, pass_mark: str | None, as_json: bool) -> None:
    """Score a finished, interrupted or running folder."""
    show_scores(read_runs([folder]), as_json=as_json, pass_mark=pass_mark)


@command(JSON)
@_RUNS
def compare(folders: Sequence[Path], as_json: bool) -> None:
    """Rank runs on the questions that they share."""
    from asynceval.cli.output import show
    from asynceval.report.terminal import comparison_view
    from asynceval.scoring.comparison import compare_runs

    show(compare_runs(read_runs(folders)), comparison_view, as_json=as_json)


@command([])
@_RUNS
@click.option("--out", type=PATH, default="report.html", show_default=True, metavar="FILE.html")
@click.option("--thumbnails/--no-thumbnails", default=True, help="Show the frames that the model saw.")
def report(folders: Sequence[Path], out: Path, thumbnails: bool) -> None:
    """Write one HTML file, for one run or several, that opens offline."""
    from asynceval.report.html import write_report

    write_report(read_runs(folders), out, thumbnails=thumbnails)
    click.echo(click.format_filename(out))


@command([])
@_RUNS
@click.option("--out", type=PATH, required=True, metavar="FILE", help="Its ending picks the format.")
def export(folders: Sequence[Path], out: Path) -> None:
    """Export results for each question, or the paper's tables.

    One run's questions go to .csv, .jsonl, .parquet or .xlsx. The tables of any runs go to .md or .tex.
    """
    from asynceval.report.exports import export_results
    from asynceval.report.paper_tables import paper_tables
    from asynceval.scoring.scorecard import score_run

    runs = read_runs(folders)
    if style := _TABLE_STYLES.get(out.suffix.lower()):
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(paper_tables([score_run(run) for run in runs], style), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from error
    elif len(runs) > 1:
        raise UsageError(
            "Questions are exported for one run at a time. Name one, or write tables to .md or .tex."
        )
    else:
        export_results(runs[0], out)
    click.echo(click.format_filename(out))
