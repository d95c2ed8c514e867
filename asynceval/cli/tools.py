"""The commands that look at frames, the cache and the plugins, and that start the simulator."""

import re
from functools import partial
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
@click.option(
    "--out", "folder", type=options.PATH, metavar="DIR", help="Where to save them. Default: frames/QUESTION."
)
@click.option("--seed", type=int, metavar="S", help="The seed of the ablations.")
def frames(question: str, folder: Path | None, **flags: Any) -> None:
    """Show the prompt for a question, and save its frames.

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
@click.option(
    "--task", multiple=True, metavar="FILE", help="The run's FILE.toml or FILE.py:Class, if it used one."
)
@click.option("--trial", type=click.IntRange(0), default=0, metavar="N", help="Which trial, from 0.")
def request(folder: Path, question: str, trial: int, **flags: Any) -> None:
    """Print the JSON request that a run sends for a question.

    RUN is a run's folder, and QUESTION a question's id. Nothing is sent. Images and video are replaced by
    their sizes; prompt-cache markers and the addresses of uploads are left out.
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
    """Show or clear the cache of decoded frames."""
    from asynceval.core.paths import cache_root
    from asynceval.media.cache import cache_usage, clear_cache

    root = cache_root(cache_dir)
    if action == "clear":
        click.echo(f"Freed {clear_cache(root) / 1e6:,.1f} MB.")
    entries, size = cache_usage(root)
    click.echo(f"{click.format_filename(root)}: {counted(entries, 'entry', 'entries')}, {size / 1e6:,.1f} MB")


_TASK_HEADINGS = {
    "a published score": "Tasks checked against a published score",
    "real rows": "Tasks checked against real rows (the benchmark's questions and answers)",
    "a stand-in layout": "Tasks checked against a stand-in layout only (made-up files in their format)",
    None: "Other tasks",
}
_PROVIDERS = "Providers, for --model PROVIDER/NAME"


@command([], "list")
def list_plugins() -> None:
    """List the benchmarks (tasks) and the providers."""
    from asynceval.core.plugins import load_plugin, registered
    from asynceval.tasks import task_class, task_names

    sections: dict[str, list[tuple[str, str]]] = {
        title: [] for title in (*_TASK_HEADINGS.values(), _PROVIDERS)
    }
    for names, load, usual in (
        (task_names(), task_class, _TASK_HEADINGS[None]),
        (registered("provider"), partial(load_plugin, "provider"), _PROVIDERS),
    ):
        for name in names:
            try:
                kind = load(name)
                checked, about = getattr(kind, "checked", None), str(kind.description)
            except UsageError as error:
                checked, about = None, str(error)
            title = _TASK_HEADINGS.get(checked, usual) if checked else usual
            sections[title].append((printable(f"{name:<17}"), printable(about)))
    formatter = click.get_current_context().make_formatter()
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
    click.echo(formatter.getvalue(), nl=False)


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
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    metavar="N",
    help="0 picks a free one.",
)
def simulate(port: int, **flags: Any) -> None:
    """Serve a fake provider on this machine, to rehearse a run.

    Leave it running, and give its address to another command as --base-url. No option is needed: they
    imitate quotas, limits and faults.
    """
    import asyncio

    from asynceval.simulator import Simulator, SimulatorSettings

    async def serve() -> None:
        async with Simulator(SimulatorSettings(**flags), port=port) as simulator:
            click.echo(simulator.url)
            click.echo(
                "Simulating until Ctrl-C. In another terminal, give a command:\n"
                f"  --model openai-compatible/simulated-large --base-url {simulator.url}/v1\n"
                "For the providers anthropic, gemini and azure, leave off the /v1.",
                err=True,
            )
            await asyncio.Event().wait()

    asyncio.run(serve())
