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
    from asynceval.report.terminal import ablation_view, comparison_view, scorecard_view
    from asynceval.scoring.comparison import ablation_drops, compare_runs
    from asynceval.scoring.scorecard import score_run

    notify("The models, the judge and the prices are SIMULATED on this machine. The engine is the real one.")
    studies, interrupted = asyncio.run(supervise(lambda runner: _evaluate(out, runner)))
    runs = [run for study in studies for run in study]
    if not interrupted:
        models, ablations = studies
        show(score_run(models[0]), scorecard_view)
        show(compare_runs(models), comparison_view)
        show(ablation_drops(ablations), ablation_view)
        write_report(runs, out / "report.html", cache_dir=out / "cache")
        click.echo(f"Open the report: {click.format_filename(out / 'report.html')}")
    conclude(runs, interrupted=interrupted)


async def _evaluate(out: Path, runner: "Runner") -> list[list["RunResults"]]:
    import asyncio

    from asynceval.engine.planning import make_plans
    from asynceval.simulator import Simulator
    from asynceval.simulator.demo import SETTINGS, demo_studies
    from asynceval.simulator.demo_data import write_demo_data
    from asynceval.store.writing import writable

    runner.notify(f"Generating videos in {out / 'data'}")
    with writable(out):
        data = await asyncio.to_thread(write_demo_data, out / "data")
    studies = []
    async with Simulator(SETTINGS) as simulator:
        for config, variations in demo_studies(data, out, simulator.url):
            if not runner.interrupted:
                plans = await asyncio.to_thread(make_plans, [config], runner.notify, variations)
                studies.append(await runner.run(plans, config))
        totals = simulator.ledger.totals()
    runner.notify(
        f"The simulator got {totals['requests']:,} requests, answered {totals['rate_limited']:,} with 429 "
        f"and injected {sum(totals['faults'].values()):,} faults.\n"
    )
    return studies
