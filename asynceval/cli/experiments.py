"""The commands that explain a score."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from asynceval.cli import options
from asynceval.cli.options import command, commas, settings, suite
from asynceval.core.errors import UsageError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from asynceval.core.results import RunResults
    from asynceval.core.settings import Config
    from asynceval.engine.planning import Variation

T = TypeVar("T")


@command(options.RUN)
@click.option(
    "--only",
    multiple=True,
    type=click.Choice(["no-video", "random-frame", "shuffled-frames"]),
    help="Run just this ablation beside the baseline.",
)
def ablate(only: Sequence[str], as_json: bool, **flags: Any) -> None:
    """Measure the drop with no video, one frame, and shuffled frames.

    Runs each ablation and the normal input, as the baseline, on the same questions.
    """
    from asynceval.engine.planning import ablations
    from asynceval.report.terminal import ablation_view
    from asynceval.scoring.comparison import ablation_drops

    _experiment(suite(flags), ablations(only), ablation_drops, ablation_view, as_json)


@command(options.RUN)
@click.option(
    "--tries", type=click.IntRange(1), default=3, show_default=True, metavar="K", help="Tries without video."
)
def blind(tries: int, as_json: bool, **flags: Any) -> None:
    """Find the questions that a model gets right without video.

    Lists those that are right in all K tries, and gives the score without them.
    """
    from asynceval.report.terminal import blind_view
    from asynceval.scoring.blind import blind_check

    variations: list[Variation] = [{}, {"ablation": "no-video", "trials": tries}]
    _experiment(suite(flags), variations, lambda runs: blind_check(runs[1], runs[0]), blind_view, as_json)


@command(options.RUN)
@click.option("--counts", default="8,16,32,80", show_default=True, metavar="N,N", help="The frame counts.")
def sweep(counts: str, as_json: bool, **flags: Any) -> None:
    """Show accuracy and cost at several frame counts."""
    from asynceval.engine.planning import frame_counts
    from asynceval.report.terminal import sweep_view
    from asynceval.scoring.scorecard import score_run

    variations = frame_counts(commas(counts))
    _experiment(suite(flags), variations, lambda runs: [score_run(run) for run in runs], sweep_view, as_json)


@command(options.CONFIG + options.JSON + options.PROMPTS + options.JUDGE + options.LIMIT + options.CACHE_DIR)
@click.argument("folder", metavar="RUN", type=options.PATH)
@click.option("--task", metavar="FILE", help="The run's FILE.toml or FILE.py:Class, if it used one.")
def audit(folder: Path, task: str | None, as_json: bool, **flags: Any) -> None:
    """Grade a run again with a second judge, and show the agreement.

    RUN is a run's folder. The model is not asked again, the run keeps its score, and --budget covers the
    second judge alone. --template tries another judge prompt.
    """
    import asyncio

    from asynceval.cli.output import conclude, show
    from asynceval.cli.supervision import supervise
    from asynceval.config.stored import stored_task
    from asynceval.regrade import second_opinion
    from asynceval.report.terminal import audit_view
    from asynceval.scoring.audit import audit_judges
    from asynceval.store import read_run

    stored = read_run(folder)
    defaults = {
        "task": task or stored_task(stored.manifest),
        "task_options": stored.manifest.get("config", {}).get("task_options", {}),
        "extraction": "judge",
        "pass_mark": stored.grading["pass_mark"],
    }
    config = settings(flags, defaults=defaults)
    (first, second), interrupted = asyncio.run(
        supervise(lambda runner: second_opinion(stored, config, runner))
    )
    try:
        show(audit_judges(first, second), audit_view, as_json=as_json)
    except UsageError:
        if not second.stop or second.stop["reason"] == "finished":
            raise
    conclude([second], interrupted=interrupted)


def _experiment(
    configs: Sequence["Config"],
    variations: Sequence["Variation"],
    analyse: Callable[[list["RunResults"]], T],
    view: Callable[[T], "RenderableType"],
    as_json: bool,
) -> None:
    """Prints one result for each task and model; as JSON, a list of them if there are several."""
    from asynceval.cli.output import conclude, notify, show
    from asynceval.cli.supervision import run_plans
    from asynceval.engine.planning import make_plans

    runs, interrupted = run_plans(make_plans(configs, notify, variations), configs[0])
    found = []
    for start in range(0, len(runs), len(variations)):
        try:
            found.append(analyse(runs[start : start + len(variations)]))
        except UsageError as error:  # Too little is scored yet; why is said below.
            notify(str(error))
    if as_json and len(runs) > len(variations):
        show(found, str, as_json=True)
    else:
        for result in found:
            show(result, view, as_json=as_json)
    conclude(runs, interrupted=interrupted)
