"""`asynceval frames`: one question's request, written out as files."""

import base64
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from asynceval.core.request import Image, Text
from asynceval.core.settings import Config, Model
from asynceval.engine.hosted import HostedModel
from asynceval.engine.planning import media_library
from asynceval.engine.prompt import Prompter, Viewing
from asynceval.engine.sample import select
from asynceval.store.writing import writable
from asynceval.tasks import load_task

_ANY_MODEL = Model(name="openai-compatible/any")


async def preview(
    config: Config, question_id: str, folder: Path, notify: Callable[[str], None]
) -> list[Text | tuple[Path, str]]:
    """The request's parts in order: each text, and each file that was written with a description."""
    config = config.replace(ids=(question_id,), where={}, sample=None, budget=None, batch=False)
    task = load_task(config.task, config.task_options, config.templates)
    selected = select(task, config, notify, config.cache_dir).questions
    question = next(found for found in selected if found.id == question_id)
    model = HostedModel.load(config.models[0] if config.models else _ANY_MODEL, config)
    prompter = Prompter(task, Viewing.choose(task, model.provider, config, config.seed, spans=True), model)
    shown: list[Text | tuple[Path, str]] = []
    async with media_library(config) as media, AsyncExitStack() as leases:
        prompter.announce(question, media)
        request, _ = await prompter.request(question, 0, media, leases)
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
