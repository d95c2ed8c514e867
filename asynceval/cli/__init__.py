"""The `asynceval` command. It parses and prints; each command imports what it needs when it runs."""

import sys
from typing import Any

import click

from asynceval.cli import check, demo, experiments, race, results, runs, tools, view
from asynceval.cli.status import BAD_INPUT, INCOMPLETE, INTERRUPTED
from asynceval.core.errors import AsyncevalError, RunStopped
from asynceval.core.text import printable
from asynceval.core.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AsyncevalError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(INCOMPLETE if isinstance(error, RunStopped) else BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=[
        demo.demo,
        check.check,
        runs.plan,
        runs.run,
        runs.resume,
        race.race,
        results.score,
        results.table,
        results.compare,
        results.report,
        view.view,
        results.export,
        runs.import_replies,
        experiments.ablate,
        experiments.blind,
        experiments.sweep,
        experiments.audit,
        tools.frames,
        tools.request,
        tools.cache,
        tools.simulate,
        tools.list_plugins,
    ],
)
@click.version_option(__version__, prog_name="asynceval")
def asynceval() -> None:
    """Evaluate hosted video models on benchmarks, within a quota and a budget.

    Exit status: 0 complete; 2 bad usage or input, nothing spent; 3 incomplete and resumable;
    4 a gate or a check failed; 130 interrupted.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A reply can hold text that the terminal's encoding cannot.
            stream.reconfigure(errors="backslashreplace")
    asynceval(prog_name="asynceval")
