"""The commands that look at frames, the cache and the plugins, and that start the simulator."""

import re
from pathlib import Path
from typing import Any, get_args

import click

from asynceval.cli import options
from asynceval.cli.options import command, settings
from asynceval.core.errors import UsageError
from asynceval.core.text import counted, printable


@command(
    options.arguments("task", "question")
    + options.CONFIG + options.DATA + options.PROMPTS + options.VIEWING + options.DECODING + options.MODEL
)  # fmt: skip
@click.option("--out", "folder", type=options.PATH, metavar="DIR", help="Default: frames/QUESTION.")
@click.option("--seed", type=int, metavar="S", help="Seeds the ablations.")
def frames(question: str, folder: Path | None, **flags: Any) -> None:
    """Show what a model would see for a question, and save the frames.

    QUESTION is its id; put -- before one that starts with a dash. Nothing is sent, and no key is needed.
    """
    import asyncio

    from asynceval.cli.output import notify
    from asynceval.cli.preview import preview

    folder = folder or Path("frames") / (re.sub(r"[^\w-]", "_", question) or "_")
    for part in asyncio.run(preview(settings(flags), question, folder, notify)):
        click.echo(printable(f"[{part[0]}  {part[1]}]" if isinstance(part, tuple) else part.text))


@command(options.DATA + options.DECODING)
@click.argument("folder", metavar="RUN", type=options.PATH)
@click.argument("question")
@click.option("--task", multiple=True, metavar="FILE", help="The task's own file, if it has one.")
@click.option("--trial", type=click.IntRange(0), default=0, help="Which trial, from 0.")
def request(folder: Path, question: str, trial: int, **flags: Any) -> None:
    """Print the request that a run sends for a question, with its media abridged.

    Nothing is sent. Marks for the prompt cache, and the addresses of uploads, are left out.
    """
    import asyncio
    import json

    from asynceval.cli.output import notify
    from asynceval.cli.preview import stored_request

    body = asyncio.run(stored_request(folder, question, trial, options.given(flags), notify))
    click.echo(json.dumps(body, indent=2))


@command(options.CACHE_DIR)
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
def cache(action: str, cache_dir: Path | None) -> None:
    """Show or clear the frame cache."""
    from asynceval.core.paths import cache_root
    from asynceval.media.cache import cache_usage, clear_cache

    root = cache_root(cache_dir)
    if action == "clear":
        click.echo(f"Freed {clear_cache(root) / 1e6:,.1f} MB.")
    entries, size = cache_usage(root)
    click.echo(f"{click.format_filename(root)}: {counted(entries, 'entry', 'entries')}, {size / 1e6:,.1f} MB")


@command([], "list")
def list_plugins() -> None:
    """List the tasks and the providers."""
    from asynceval.core.plugins import load_plugin, registered
    from asynceval.tasks import task_class, task_names
    from asynceval.tasks.graded import GradedTask

    def task(name: str) -> str:
        kind = task_class(name)
        checked = issubclass(kind, GradedTask) and kind.checked
        return kind.description + (f" [checked against {checked}]" if checked else "")

    def provider(name: str) -> str:
        return str(load_plugin("provider", name).description)

    for heading, names, describe in (
        ("Tasks", task_names(), task),
        ("Providers", registered("provider"), provider),
    ):
        click.echo(f"{heading}:")
        for name in names:
            try:
                about = describe(name)
            except UsageError as error:
                about = str(error)
            click.echo(printable(f"  {name:<19}{about}"))


class _SimulatorCommand(click.Command):
    """Takes its flags from the simulator's settings, which are imported only if it is called."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        from dataclasses import fields

        from asynceval.simulator.settings import SimulatorSettings

        for setting in fields(SimulatorSettings):
            flag, kind = setting.name.replace("_", "-"), (get_args(setting.type) or [setting.type])[0]
            if all(known.name != setting.name for known in self.params):
                self.params.append(
                    click.Option(
                        [f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"],
                        type=kind,
                        default=setting.default,
                        show_default=True,
                        help=setting.metadata["help"],
                    )
                )
        return super().parse_args(ctx, args)


@click.command(cls=_SimulatorCommand)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one."
)
def simulate(port: int, **flags: Any) -> None:
    """Serve a local stand-in for the hosted APIs, to rehearse a run."""
    import asyncio

    from asynceval.simulator import Simulator, SimulatorSettings

    async def serve() -> None:
        async with Simulator(SimulatorSettings(**flags), port=port) as simulator:
            click.echo(simulator.url)
            click.echo(
                f"Simulating until Ctrl-C. Use --base-url {simulator.url}/v1 for OpenAI-style providers, and "
                f"{simulator.url} for anthropic, gemini and azure.",
                err=True,
            )
            await asyncio.Event().wait()

    asyncio.run(serve())
