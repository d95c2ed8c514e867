"""The settings that a run folder stores, so that anyone who has the folder can continue it."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from asynceval.config.building import data_for, merge_settings
from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.paths import cache_root, replace_file
from asynceval.core.records import DatasetEntry, Manifest
from asynceval.core.settings import Config, Decoding, Model
from asynceval.providers.hosted import public_url, without_secrets
from asynceval.store.manifest import read_experiment, read_manifest
from asynceval.store.writing import writable
from asynceval.tasks import absolute_task, load_task, task_file
from asynceval.tasks.graded import GradedTask

_NOT_STORED = {"out", "reuse", "abandon_batches", "models", "judge", *Decoding.model_fields}
_FOR_ALL_RUNS = ("budget", "batch", "batch_poll")


def settings_to_store(
    config: Config, model: Model | None, task: GradedTask, dataset: DatasetEntry
) -> dict[str, Any]:
    """Of one run, in the form of a config file. Templates are stored as their text."""
    stored = config.model_dump(mode="json", exclude=_NOT_STORED, exclude_defaults=True)
    stored |= {
        "task": absolute_task(config.task),
        "templates": {name: task.templates[name] for name in config.templates},
    }
    stored |= {"reference": [str(path.resolve()) for path in config.reference]} if config.reference else {}
    stored |= {"data": dataset["path"]} if config.data else {"revision": dataset["revision"]}
    return stored | {role: _public(one) for role, one in (("model", model), ("judge", config.judge)) if one}


def _public(model: Model) -> dict[str, Any]:
    table = model.model_dump(mode="json", exclude_defaults=True)
    for endpoint in (table, *table.get("endpoints", ())):
        left_out = [name for name in ("headers", "token_command") if endpoint.pop(name, None)]
        if left_out:
            table["needs"] = sorted({*table.get("needs", ()), *left_out})
        if "base_url" in endpoint:
            endpoint["base_url"] = public_url(endpoint["base_url"])
    return table | {
        name: without_secrets(table[name]) for name in ("extra_body", "provider_options") if name in table
    }


def stored_suite(
    folder: Path, options: Mapping[str, Any], notify: Callable[[str], None]
) -> dict[Path, Config]:
    """The config of each run in a folder, under any `options`, whose `task` names files that have moved."""
    manifests = {path: read_manifest(path) for path in read_experiment(folder) or [folder]}
    for path, manifest in manifests.items():
        if "config" not in manifest:
            raise UsageError(
                f"{path} was written before folders stored their settings. Run its own command once more, "
                f"with --out {folder}: nothing is bought twice."
            )
    given = {key: value for key, value in options.items() if value is not None}
    moved = {load_task(str(file)).name: str(file) for file in given.pop("task", ())}
    latest = max(manifests.values(), key=lambda manifest: manifest.get("updated", 0))["config"]
    tables = []
    for manifest in manifests.values():
        table = {key: value for key, value in manifest["config"].items() if key not in _FOR_ALL_RUNS}
        table |= {key: latest[key] for key in _FOR_ALL_RUNS if key in latest} | {"out": folder}
        table["task"] = moved.get(manifest["task"]) or stored_task(manifest)
        table["templates"] = {
            name: _as_file(text, given.get("cache_dir")) for name, text in table["templates"].items()
        }
        tables.append(table)
    needs = {
        (role, need)
        for table in tables
        for role in ("model", "judge")
        for need in table.get(role, {}).pop("needs", ())
    }
    for role, need in sorted(needs):
        if (key := need if role == "model" else f"judge_{need}") not in given:
            flag = key.replace("_", "-").removesuffix("s")
            notify(
                f"This run was made with --{flag}, which is never stored. Give it again if the host needs it."
            )
    for path, table in zip(manifests, tables, strict=True):
        stored = merge_settings(table, {}, None, path / "run.json")
        models = filter(None, (*stored.models, stored.judge))
        if stored.ray or any(member.token_command for model in models for member in model.members):
            raise UsageError(f"{path / 'run.json'} was edited to run a command. Give that as a flag instead.")
    names = [_own_name(table["task"], table.get("title"), table.get("data")) for table in tables]
    several = len({name for name, table in zip(names, tables, strict=True) if table["task"] == "custom"}) > 1
    # `custom` must not stand for several sets of questions, or one file would be bought for all of them.
    named = [
        {"task": name if several and table["task"] == "custom" else table["task"], "title": name}
        for name, table in zip(names, tables, strict=True)
    ]
    data = data_for(named, given.pop("data", None))
    return {
        path: merge_settings(table, given | own, None, path / "run.json")
        for path, table, own in zip(manifests, tables, data, strict=True)
    }


def stored_task(manifest: Manifest) -> str:
    """A folder may come from anyone, so code that it names runs only if the user names it too."""
    task: str = manifest.get("config", {}).get("task", manifest["task"])
    if (file := task_file(task)) and (file.suffix.lower() == ".py" or not file.exists()):
        raise UsageError(f"This run's task is in a file of its own ({task}). Name that file with --task.")
    return task


def check_data(suite: Mapping[Path, Config]) -> None:
    missing = {
        _own_name(config.task, config.title, config.data): config.data
        for config in suite.values()
        if config.data and not config.data.exists()
    }
    if missing:
        flags = " ".join(f"--data {shlex.quote(f'{name}=PATH')}" for name in missing)
        paths = ", ".join(map(str, dict.fromkeys(missing.values())))
        raise UsageError(f"The data is not at {paths}. Say where it is now with {flags}.")


def _own_name(task: str, title: str | None, data: Path | str | None) -> str:
    """What `--data` calls a run's task."""
    file = Path(data) if task == "custom" and data else task_file(task)
    return title or (file.stem if file else task)


def _as_file(template: str, cache_dir: Path | None) -> Path:
    path = cache_root(cache_dir) / "state" / "templates" / f"{digest(template)}.txt"
    with writable(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, [template.encode()], sync=False)
    return path
