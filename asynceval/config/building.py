"""Builds configs from a TOML file and from flags or keywords, which win over it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.settings import Config, Endpoint, Invocation, Model, Price
from asynceval.tasks import absolute_task, task_file
from asynceval.tasks.text_files import read_toml

MAX_CONFIG_BYTES = 10_000_000
_MODEL_KEYS = set(Model.model_fields) - {"name"}
_JUDGE_KEYS = {f"judge_{key}" for key in _MODEL_KEYS}
_TOP_KEYS = set(Config.model_fields) | _MODEL_KEYS | _JUDGE_KEYS | {"model"}
_TASK_KEYS = {"name", *Config.model_fields, *_JUDGE_KEYS} - {"task", "models", *Invocation.model_fields}
_PATH_KEYS = {"data", "out", "cache_dir", "reuse", "reference"}

Table = dict[str, Any]


def build_config(
    file: Path | None, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Config:
    """For what takes one task."""
    first, *others = build_suite(file, options, defaults)
    if others:
        raise UsageError(f"These settings list {len(others) + 1} tasks, and this takes one. Name it.")
    return first


def build_suite(
    file: Path | None,
    options: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
    notes: list[str] | None = None,
) -> list[Config]:
    """A config for each task. A name in `task` picks from the file's `[[tasks]]`, if it is there."""
    written = _read(file, notes) if file else {}
    given = {key: value for key, value in options.items() if value is not None}
    in_file = written.pop("tasks", None) or written.pop("task", [])
    listed = [_task_table(table) for table in _as_list(given.pop("tasks", in_file))]
    tables = [
        table
        for wanted in map(_task_table, _as_list(given.pop("task", [])))
        for table in [one | wanted | {"task": one["task"]} for one in listed if wanted["task"] in _names(one)]
        or [wanted]
    ]
    tables = tables or listed or [{}]
    return [
        merge_settings(_overlay(written, table), given | data, defaults, file)
        for table, data in zip(tables, data_for(tables, given.pop("data", None)), strict=True)
    ]


def data_for(tables: Sequence[Table], data: Any) -> list[Table]:
    """For each task, its `data` setting, from one path, some of the form TASK=PATH, or a table of them."""
    known = {name for table in tables for name in _names(table)}
    paths = dict(data) if isinstance(data, Mapping) else {}
    for one in () if data is None or isinstance(data, Mapping) else _as_list(data):
        name, equals, path = str(one).partition("=")
        if equals and (name in known or (len(tables) > 1 and not Path(one).exists())):
            paths[name] = Path(path).expanduser()
        elif len({(table.get("task"), table.get("title")) for table in tables}) > 1:
            raise UsageError(
                f"There are several tasks ({', '.join(sorted(known))}). "
                f"Say whose data this is: --data {min(known)}={one}"
            )
        else:
            paths[None] = one
    if unknown := sorted(paths.keys() - {None, *known}):
        hint = did_you_mean(unknown[0], known)
        raise UsageError(
            f"--data names '{unknown[0]}', which is not one of the tasks ({', '.join(sorted(known))}).{hint}"
        )
    found = ([paths[name] for name in (*_names(table), None) if name in paths] for table in tables)
    return [{"data": own[0]} if own else {} for own in found]


def merge_settings(
    written: Table, options: Table, defaults: Mapping[str, Any] | None, file: Path | None
) -> Config:
    """Keys are flat, as flags are (`rpm`, `judge_rpm`), or sit in `model`, `models` and `judge` tables."""
    merged, given = _nest(written, f"{file}: "), _nest(options, "")
    models = _choose_models(merged.pop("models", []), given.pop("models", []))
    if "name" in given["judge"]:
        [merged["judge"]] = _choose_models([merged.get("judge", {})], [given["judge"]])
    for_all = merged.pop("every_model", {}), given.pop("every_model", {})
    merged = dict(defaults or {}) | _overlay(merged, given)
    merged["models"] = [_overlay(_overlay(for_all[0], model), for_all[1]) for model in models]
    # A protocol's file may hold a model's settings and leave its name to the command line.
    merged["models"] = [model for model in merged["models"] if "name" in model or len(models) > 1]
    if "name" not in merged.get("judge", {}):
        if given.get("judge"):
            raise UsageError(
                "Settings for a judge are given, but no judge. Name it with --judge PROVIDER/NAME."
            )
        merged.pop("judge", None)
    if "task" not in merged:
        raise UsageError("No task is named. Give one, as in `asynceval run video-tt` (see `asynceval list`).")
    try:
        return Config(**merged)
    except ValidationError as error:
        problems = [_explain(problem, len(models)) for problem in error.errors(include_url=False)]
        where = f" (from the flags or {file})" if file else ""
        raise UsageError(f"Bad settings{where}:\n" + "\n".join(f"  {line}" for line in problems)) from None


def _task_table(task: Any) -> Table:
    if isinstance(task, str | Path):
        return {"task": str(task)}
    table = _normal_keys(task) if isinstance(task, Mapping) else {}
    if not isinstance(table.get("name"), str):
        raise UsageError(f"A task is a name, or a table with a `name`; not {task!r}.")
    for key in table.keys() - _TASK_KEYS:
        shared = "is shared by all tasks, so it belongs at the top of the file, above the first [table]."
        why = shared if key in _TOP_KEYS else f"is not a setting.{_hint(key, _TASK_KEYS)}"
        raise UsageError(f"In the task '{table['name']}', '{key}' {why}")
    return {"task": table.pop("name")} | table


def _names(table: Table) -> list[str]:
    """What the user may call a task, the most particular first."""
    file = task_file(table.get("task", ""))
    return [
        name
        for name in (table.get("title"), table.get("task"), file and file.name, file and file.stem)
        if name
    ]


def _read(file: Path, notes: list[str] | None) -> Table:
    table = _normal_keys(read_toml(file, limit=MAX_CONFIG_BYTES, notes=notes))
    for one in (table, *(task for task in _as_list(table.get("tasks")) if isinstance(task, dict))):
        for key in one.keys() & _PATH_KEYS:
            one[key] = (
                [_beside(file, path) for path in one[key]]
                if isinstance(one[key], list)
                else _beside(file, one[key])
            )
        if isinstance(one.get("templates"), dict):
            one["templates"] = {name: _beside(file, path) for name, path in one["templates"].items()}
    for key in table.keys() & {"task", "tasks"}:
        table[key] = [_task_beside(file, task) for task in _as_list(table[key])]
    return table


def _task_beside(file: Path, task: Any) -> Any:
    if isinstance(task, dict) and "name" in task:
        return task | {"name": _task_beside(file, task["name"])}
    return absolute_task(task, file.parent) if isinstance(task, str) else task


def _beside(file: Path, path: Any) -> Any:
    if not isinstance(path, str):
        return path
    if not path.isprintable():
        raise UsageError(
            f"{file}: a backslash in {path!r} was read as an escape. Use single quotes or slashes."
        )
    try:
        return file.parent / Path(path.replace("\\", "/")).expanduser()
    except RuntimeError:
        raise UsageError(f"{file}: {path!r} names a home folder that does not exist.") from None


def _normal_keys(table: Mapping[str, Any]) -> Table:
    return {key.strip().lower().replace("-", "_"): value for key, value in table.items()}


def _nest(flat: Table, where: str) -> Table:
    if unknown := [key for key in flat if key not in _TOP_KEYS]:
        raise UsageError(
            "\n".join(f"{where}Unknown setting '{key}'.{_hint(key, _TOP_KEYS)}" for key in unknown)
        )
    nested = {key: value for key, value in flat.items() if key in Config.model_fields}
    nested["models"] = [
        _model_table(model, where) for key in ("model", "models") for model in _as_list(flat.get(key, []))
    ]
    nested["every_model"] = {key: value for key, value in flat.items() if key in _MODEL_KEYS}
    of_judge = {key.removeprefix("judge_"): value for key, value in flat.items() if key in _JUDGE_KEYS}
    nested["judge"] = _overlay(_model_table(flat.get("judge", {}), where), of_judge)
    for key in ("ids", "stratify"):
        if key in nested:
            nested[key] = _words(nested[key])
    for key in nested.keys() & {"reuse", "reference"}:
        nested[key] = _as_list(nested[key])
    if isinstance(nested.get("where"), Mapping):
        nested["where"] = {column: _words(values) for column, values in nested["where"].items()}
    if isinstance(nested.get("pass_mark"), int | float):
        nested["pass_mark"] = str(nested["pass_mark"])
    return nested


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _words(value: Any) -> list[str]:
    return [str(item) for item in _as_list(value)]


def _model_table(model: Any, where: str) -> Table:
    if isinstance(model, str):
        return {"name": model}
    if not isinstance(model, Mapping):
        raise UsageError(
            f"{where}A model or judge is PROVIDER/NAME, or a table with a `name`; not {model!r}."
        )
    table = _normal_keys(model)
    if isinstance(table.get("endpoints"), list):
        table["endpoints"] = [
            _normal_keys(one) if isinstance(one, Mapping) else one for one in table["endpoints"]
        ]
    return table


def _choose_models(in_file: list[Table], named: list[Table]) -> list[Table]:
    """A name picks that model from the file, or else takes the settings of the file's only model.

    Another provider's address, key and prices are never handed to it.
    """

    def base(name: object) -> Table:
        if same := [model for model in in_file if model.get("name") == name]:
            return same[0]
        provider = str(name).partition("/")[0]
        if len(in_file) == 1 and str(in_file[0].get("name", name)).partition("/")[0] == provider:
            renamed = "name" in in_file[0]
            return {
                key: value for key, value in in_file[0].items() if not (renamed and key in ("price", "label"))
            }
        return {}

    return [_overlay(base(model.get("name")), model) for model in named] or in_file


def _overlay(below: Table, above: Table) -> Table:
    merged = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _overlay(merged[key], value) if both_tables else value
    return merged


def _hint(key: str, known: set[str]) -> str:
    if key.endswith("api_key"):
        return " Keys come from the environment: name the variable with api_key_env."
    return did_you_mean(key, known)


def _explain(problem: Mapping[str, Any], models: int) -> str:
    place = [str(step) for step in problem["loc"]]
    if place[:1] == ["models"] and len(place) > 1:
        place[:2] = ["model" if models == 1 else f"models[{int(place[1]) + 1}]"]
    name, key = ".".join(place), place[-1]
    if problem["type"] == "extra_forbidden":
        if key in Config.model_fields:
            return f"{name}: this belongs at the top of the file, above the first [table]."
        table = Price if "price" in place else Endpoint if "endpoints" in place else Model
        return f"{name}: unknown setting.{_hint(key, set(table.model_fields))}"
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    # These can hold a key.
    hidden = problem["type"] == "missing" or {"headers", "base_url", "api_key_env", "extra_body"} & set(place)
    return f"{name}: {reason}." if hidden else f"{name} = {problem['input']!r}: {reason}."
