"""The command that finds the best of several models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from asynceval.cli import options

if TYPE_CHECKING:
    from asynceval.core.settings import Config
    from asynceval.engine.plan import RunPlan


@options.command([flag for flag in options.RUN if flag.name not in ("precision", "reference")])
def race(as_json: bool, **flags: Any) -> None:
    """Find the best of several models, dropping those that cannot win.

    The same command continues a race. --budget covers all its models together.
    """
    from asynceval.cli.output import notify
    from asynceval.race import race_plans

    configs = options.suite(flags)
    hold_race(race_plans(configs, notify), configs[0], as_json=as_json)


def hold_race(plans: Sequence["RunPlan"], config: "Config", *, as_json: bool) -> None:
    import asyncio

    from asynceval.cli.output import conclude, show
    from asynceval.cli.supervision import announce, report_spending, supervise
    from asynceval.engine.progress import Progress
    from asynceval.race import run_race
    from asynceval.report.terminal.race import race_view
    from asynceval.scoring.race import race_result

    announce(plans, "up to ")
    progress: list[Progress] = []
    (standings, runs), interrupted = asyncio.run(
        supervise(lambda runner: run_race(plans, config, runner, progress))
    )
    report_spending(plans, progress, runs, config)
    show(race_result(standings, runs), race_view, as_json=as_json)
    conclude(runs, interrupted=interrupted)
