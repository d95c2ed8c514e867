"""`asynceval frames`: one question's request, written out as files."""

import base64
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from asynceval.core.request import Image, Text
from asynceval.core.settings import Config, Model
from asynceval.engine.composer import Composer
from asynceval.engine.evaluate import media_library
from asynceval.engine.party import Party
from asynceval.engine.selection import select
from asynceval.engine.viewing import Viewing
from asynceval.store.writing import writable
from asynceval.tasks import load_task

_ANY_MODEL = Model(name="openai-compatible/any")


async def preview(
    config: Config, question_id: str, folder: Path, notify: Callable[[str], None]
) -> list[Text | tuple[Path, str]]:
    """The request's parts in order: each text, and each file that was written with a description."""
    config = config.replace(ids=(question_id,), where={}, sample=None, budget=None, batch=False)
    task = load_task(config.task, config.task_options, config.templates)
    question = next(found for found in select(task, config, notify).questions if found.id == question_id)
    party = Party.hire("model", config.models[0] if config.models else _ANY_MODEL, config)
    shown: list[Text | tuple[Path, str]] = []
    async with media_library(config) as media, AsyncExitStack() as leases:
        composer = Composer(task, Viewing.choose(task, party, config), party, media)
        composer.announce([question])
        request, _ = await composer.request(question, 0, leases)
        with writable(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for stale in (
                *folder.glob("frame-[0-9][0-9][0-9]*.jpg"),
                *folder.glob("clip-[0-9][0-9][0-9].mp4"),
            ):
                stale.unlink()
            number = 0
            for part in request.parts:
                if isinstance(part, Text):
                    shown.append(part)
                    continue
                number += 1
                if isinstance(part, Image):
                    path, about = folder / f"frame-{number:03}.jpg", f"at {part.time:.3f} s"
                else:
                    path = folder / f"clip-{number:03}.mp4"
                    about = f"{part.duration:.2f} s, {'with' if part.audio else 'no'} audio"
                path.write_bytes(base64.b64decode(part.base64.read()))
                shown.append((path, f"{part.width}x{part.height}, {about}"))
        for warning in media.warnings:
            notify(warning)
    return shown
