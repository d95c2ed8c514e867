"""The commands that make a run folder, or quote one."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asynceval.cli import options
from asynceval.cli.options import command, settings, suite
from asynceval.cli.race import hold_race

if TYPE_CHECKING:
    from asynceval.core.results import RunResults


@command(options.RUN)
def run(as_json: bool, **flags: Any) -> None:
    """Evaluate models on benchmarks, or continue their runs.

    TASK is a benchmark: a name from `asynceval list`, FILE.toml or FILE.py:Class. Several share one budget
    and one table. If it stops, the same command continues, and pays for no reply twice. For example:

    \b
      asynceval run video-mme --model openai/MODEL --sample 300 --budget 5
    """
    from asynceval.cli.output import notify
    from asynceval.cli.supervision import run_plans
    from asynceval.engine.planning import make_plans

    configs = suite(flags)
    _finish(*run_plans(make_plans(configs, notify), configs[0]), as_json=as_json)


@command(options.RESUME)
@click.argument("folder", type=options.PATH)
@click.option(
    "--task", multiple=True, metavar="FILE", help="Where a task's own file is now, if it has moved."
)
def resume(folder: Path, as_json: bool, **flags: Any) -> None:
    """Continue the runs in a folder, with their saved settings.

    Flags override those settings, as a larger --budget or --sample does.
    Keys and headers are never stored, so give them as before.
    """
    from asynceval.cli.output import notify
    from asynceval.cli.supervision import run_plans
    from asynceval.config.stored import stored_suite
    from asynceval.engine.planning import resume_plans
    from asynceval.race import entrants, stored_race

    configs = stored_suite(folder, options.given(flags), notify)
    if race := stored_race(folder):
        configs = entrants(race, configs, flags["sample"])
    plans = resume_plans(configs, notify)
    for model in dict.fromkeys(model for plan in plans for model in plan.models):
        notify(f"Continuing with {model.settings.name} at {', '.join(model.base_urls())}")
    config = next(iter(configs.values()))
    if race:
        hold_race(plans, config, as_json=as_json)
    else:
        _finish(*run_plans(plans, config), as_json=as_json)


@command(options.RUN)
@click.option("--probe", is_flag=True, help="Pay for one real question at each endpoint, for a better quote.")
def plan(as_json: bool, probe: bool, **flags: Any) -> None:
    """Get a quote of a run's cost, time and precision.

    Takes the same arguments as `run`, and sends nothing. For a run that has begun, it quotes the rest.
    """
    import asyncio

    from asynceval.cli.output import notify, show
    from asynceval.cli.supervision import supervise
    from asynceval.display.quote import quote_view
    from asynceval.engine.planning import make_plans
    from asynceval.quotes import quote

    configs = suite(flags)
    plans, config = make_plans(configs, notify), configs[0]
    if probe and asyncio.run(supervise(lambda runner: quote.probe(plans, config, runner)))[1]:
        raise KeyboardInterrupt
    show(asyncio.run(quote.quote(plans, config, notify)), quote_view, as_json=as_json)


@command(
    options.arguments("task")
    + options.CONFIG + options.OUT + options.JSON + options.DATA + options.PROMPTS
    + options.JUDGE + options.LIMIT + options.SUBSET + options.CACHE_DIR,
    "import",
)  # fmt: skip
@click.argument("replies", type=options.PATH)
@click.option("--name", metavar="TEXT", help="The model that made the replies. Default: the file's name.")
@click.option("--id-column", metavar="COLUMN", help="The column of question ids, if it is not found.")
@click.option("--reply-column", metavar="COLUMN", help="The column of replies, if it is not found.")
def import_replies(
    replies: Path,
    name: str | None,
    id_column: str | None,
    reply_column: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Grade replies from another tool, and save them as a run.

    REPLIES is a table of question ids and replies, or the output of lmms-eval or VLMEvalKit.
    """
    from asynceval.cli.output import notify
    from asynceval.cli.supervision import run_plans
    from asynceval.regrade import import_replies

    config = settings(flags)
    plan = import_replies(replies, (id_column, reply_column), name or replies.stem, config, notify)
    _finish(*run_plans([plan], config), as_json=as_json)


def _finish(runs: Sequence["RunResults"], interrupted: bool, *, as_json: bool) -> None:
    from contextlib import suppress

    from asynceval.cli.output import conclude, show
    from asynceval.cli.results import show_scores
    from asynceval.core.errors import UsageError
    from asynceval.report.terminal import comparison_view, leaderboard_view
    from asynceval.scoring.benchmarks import by_benchmark
    from asynceval.scoring.comparison import compare_runs
    from asynceval.scoring.leaderboard import leaderboard

    if not as_json and len(by_benchmark(runs)) > 1:
        show(leaderboard(runs), leaderboard_view)
        conclude(runs, interrupted=interrupted)
    show_scores(runs, as_json=as_json)
    if len(runs) > 1 and not as_json:
        with suppress(UsageError):  # They may have no scored question in common yet.
            show(compare_runs(runs), comparison_view)
    conclude(runs, interrupted=interrupted)
