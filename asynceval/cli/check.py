"""`asynceval check`: whether an endpoint can be trusted with a run."""

from typing import Any

import click

from asynceval.cli import options, status
from asynceval.cli.options import command, settings


@command(options.CONFIG + options.JSON + options.MODEL + options.CACHE_DIR)
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="Continue the check in this folder. Default: a new folder.",
)
@click.option("--budget", type=float, metavar="USD", help="A hard cap on what the check costs.")
@click.option("--frames", type=int, metavar="N", help="How many frames to try. Default: 64.")
@click.option("--max-side", type=int, metavar="PIXELS", help="Their longer side. Default: 512.")
def check(as_json: bool, **flags: Any) -> None:
    """Test an endpoint before trusting it, in at most 20 requests.

    Finds out whether frames, video and sound reach the model, --max-output-tokens is obeyed, the bill matches
    the estimate, and caching, streaming and quota headers work. Exits with 4 if a check fails. For example:

    \b
      asynceval check --model openai/MODEL
    """
    import asyncio

    from asynceval.check.asking import Check
    from asynceval.check.summary import summary_view
    from asynceval.cli.output import notify, show
    from asynceval.cli.supervision import supervise

    planned = Check.plan(settings(flags, defaults={"task": "custom"}), notify)
    summary, interrupted = asyncio.run(supervise(planned.carry_out, f"--out {planned.folder} continues"))
    show(summary, summary_view, as_json=as_json)
    if summary["stopped"]:
        notify(f"{summary['stopped']} To continue this check, add --out {summary['path']}")
    if interrupted:
        raise click.exceptions.Exit(status.INTERRUPTED)
    if any(line["status"] == "failed" for line in summary["checks"]):
        raise click.exceptions.Exit(status.FAILED)
    raise click.exceptions.Exit(status.COMPLETE if summary["passed"] else status.INCOMPLETE)
