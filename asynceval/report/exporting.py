"""Which export a file's name asks for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.results import RunResults
from asynceval.report.exports import export_results, write_file
from asynceval.report.markup import STYLES
from asynceval.report.paper_tables import paper_tables
from asynceval.report.submission import export_submission
from asynceval.scoring.scorecard import score_run


def export_runs(
    runs: Sequence[RunResults], out: Path, notify: Callable[[str], None], *, submission: bool = False
) -> None:
    if not submission and (style := STYLES.get(out.suffix.lower())):
        tables = paper_tables([score_run(run) for run in runs], style)
        write_file(out, lambda draft: draft.write_text(tables, encoding="utf-8"))
    elif len(runs) > 1:
        raise UsageError(
            "Questions are exported for one run at a time. Name one, or write tables to .md or .tex."
        )
    elif submission:
        for lack in export_submission(runs[0], out):
            notify(lack)
    else:
        export_results(runs[0], out)
