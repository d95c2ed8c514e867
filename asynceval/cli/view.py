"""`asynceval view`: watch runs in the browser."""

from collections.abc import Sequence
from pathlib import Path

import click

from asynceval.cli.options import PATH


@click.command()
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=PATH)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="Default: 8765 if it is free. 0 picks any."
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(folders: Sequence[Path], port: int | None, no_browser: bool) -> None:
    """Watch runs in the browser, and look into any question.

    FOLDER is a run, an experiment, or a folder that holds them; by default, runs. Nothing in it is changed,
    and only this machine can open the page.
    """
    import asyncio
    import threading
    import webbrowser

    from asynceval.report.view.server import serving

    async def serve() -> None:
        async with serving(folders or [Path("runs")], port) as address:
            click.echo(address)
            click.echo("Following the runs until Ctrl-C.", err=True)
            if not no_browser:  # Some browsers return only when they are closed.
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            await asyncio.Event().wait()

    asyncio.run(serve())
