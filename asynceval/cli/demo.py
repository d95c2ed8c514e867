"""`asynceval demo`: the real engine on generated videos, against the simulator."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from asynceval.cli.options import PATH

if TYPE_CHECKING:
    from asynceval.core.results import RunResults
    from asynceval.engine.runner import Runner


@click.command()
@click.option("--out", type=PATH, default="asynceval-demo", show_default=True, metavar="DIR")
def demo(out: Path) -> None:
    """Evaluate simulated models on generated videos. Needs no key or network."""
    import asyncio

    from asynceval.cli.output import conclude, notify, show
    from asynceval.cli.supervision import supervise
    from asynceval.report.html import write_report
    from asynceval.report.terminal import ablation_view, leaderboard_view, scorecard_view
    from asynceval.scoring.comparison import ablation_drops
    from asynceval.scoring.leaderboard import leaderboard
    from asynceval.scoring.scorecard import score_run

    notify("The models, the judge and the prices are SIMULATED on this machine. The rest is real.")
    parts, interrupted = asyncio.run(supervise(lambda runner: _evaluate(out, runner)))
    runs = [run for part in parts for run in part]
    if not interrupted:
        video_tt, gameplay, numbers, ablated = parts
        show(score_run(video_tt[0]), scorecard_view)
        show(ablation_drops([gameplay[0], *ablated]), ablation_view)
        show(leaderboard([*video_tt, *gameplay, *numbers]), leaderboard_view)
        write_report(runs, out / "report.html", cache_dir=out / "cache")
        click.echo(f"Open the report: {click.format_filename(out / 'report.html')}")
    conclude(runs, interrupted=interrupted)


async def _evaluate(out: Path, runner: "Runner") -> list[list["RunResults"]]:
    import asyncio

    from asynceval.engine.planning import make_plans
    from asynceval.simulator import Simulator
    from asynceval.simulator.demo import SETTINGS, demo_runs
    from asynceval.simulator.demo_data import write_demo_data
    from asynceval.store.writing import writable

    runner.notify(f"Generating videos in {out / 'data'}")
    with writable(out):
        data = await asyncio.to_thread(write_demo_data, out / "data")
    parts = []
    async with Simulator(SETTINGS) as simulator:
        for config, variations in demo_runs(data, out, simulator.url):
            if not runner.interrupted:
                plans = await asyncio.to_thread(make_plans, [config], runner.notify, variations)
                parts.append(await runner.run(plans, config))
        totals = simulator.ledger.totals()
    runner.notify(
        f"The simulator got {totals['requests']:,} requests, rate-limited {totals['rate_limited']:,} "
        f"and failed {sum(totals['faults'].values()):,} on purpose, to show that a run recovers.\n"
    )
    return parts
