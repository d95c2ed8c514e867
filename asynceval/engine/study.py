"""All that is settled before a request is sent: the task, its questions, the runs and their folders."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from asynceval.core.collector import collector_paused
from asynceval.core.errors import UsageError
from asynceval.core.settings import Config, Model
from asynceval.engine.folders import Identity, place_runs
from asynceval.engine.judging import Judging
from asynceval.engine.party import Party
from asynceval.engine.selection import Selection, select
from asynceval.engine.viewing import Viewing
from asynceval.store.history import History
from asynceval.store.manifest import read_experiment
from asynceval.tasks import load_task
from asynceval.tasks.base import Task

Variation = Mapping[str, Any]
"""Changes to the config that make one condition of an experiment, such as an ablation."""


@dataclass(frozen=True)
class RunSpec:
    """One model under one condition."""

    identity: Identity
    path: Path
    party: Party
    viewing: Viewing
    trials: int
    deviations: list[str]


@dataclass(frozen=True)
class Study:
    config: Config
    task: Task
    selection: Selection
    judging: Judging
    specs: list[RunSpec]

    def spent_by_other_runs(self) -> float:
        """A budget covers the whole of an experiment folder, whichever of its runs this command continues."""
        out, ours = self.config.out, {spec.path for spec in self.specs}
        if out is None or self.config.budget is None:
            return 0.0
        return sum(History.read(path).spend.total for path in read_experiment(out) if path not in ours)


def prepare(config: Config, notify: Callable[[str], None], variations: Sequence[Variation] = ({},)) -> Study:
    """Checks the settings, keys and data, and writes no run. Raises UsageError."""
    if not config.models:
        raise UsageError("No model is named. Give one with --model PROVIDER/NAME (see `asynceval list`).")
    task = load_task(config.task, config.task_options, config.templates)
    parties = [Party.hire("model", model, config) for model in config.models]
    addresses = [base_urls(party) for party in parties]
    with collector_paused():
        selection = select(task, config, notify)
    judging = Judging.arrange(task, config, selection.questions)
    if judging.judge:
        base_urls(judging.judge)
    drafts = []
    for party, urls in zip(parties, addresses, strict=True):
        for variation in variations:
            condition = config.replace(**variation)
            viewing = Viewing.choose(task, party, condition)
            drafts.append(
                (_identify(task, party, viewing, condition, urls), party, viewing, condition.trials)
            )
    paths = place_runs([draft[0] for draft in drafts], selection.origin, config.out)
    shared = judging.deviations(selection.questions) + _template_deviations(task, config)
    specs = [
        RunSpec(identity, path, party, viewing, trials, viewing.deviations(task, party) + shared)
        for (identity, party, viewing, trials), path in zip(drafts, paths, strict=True)
    ]
    return Study(config, task, selection, judging, specs)


def base_urls(party: Party) -> list[str]:
    """Without any credentials. Raises UsageError if a key or an address is missing."""
    try:
        urls = [
            urlsplit(party.provider.access(member, os.environ).base_url) for member in party.model.members
        ]
    except UsageError as error:
        if party.role == "model":
            raise
        hint = str(error).replace("--base-url", "--judge-base-url").replace("--api-key", "--judge-api-key")
        raise UsageError(f"The judge: {hint}") from None
    return sorted({f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" for url in urls})


def _identify(task: Task, party: Party, viewing: Viewing, config: Config, urls: list[str]) -> Identity:
    prompts = {name: text for name, text in task.templates.items() if not name.startswith("judge")}
    settings = (
        viewing.settings
        | party.request_settings
        | {f"task_options.{name}": value for name, value in task.request_options.items()}
        | {f"templates.{name}": text for name, text in prompts.items()}
    )
    return Identity(
        task=config.task,
        model=party.model.name,
        label=_label(party.model, config),
        settings=settings,
        base_urls=urls,
        max_output_tokens=party.model.max_output_tokens,
    )


def _label(model: Model, config: Config) -> str:
    same_name = sum(other.model_id == model.model_id for other in config.models) > 1
    condition = [
        config.frames and f"{config.frames} frames",
        config.input == "video" and "video",
        config.ablation,
    ]
    name = model.label or (model.name if same_name else model.model_id)
    return f"{name} ({', '.join(map(str, filter(None, condition)))})" if any(condition) else name


def _template_deviations(task: Task, config: Config) -> list[str]:
    return [f"The prompt '{name}' is replaced." for name in config.templates if task.has_protocol]
