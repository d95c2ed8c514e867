"""Builds a Config from a TOML file and from flags or keywords, which win over it."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.settings import Config, Endpoint, Model, Price
from asynceval.tasks.text_files import read_text

MAX_CONFIG_BYTES = 10_000_000
_MODEL_KEYS = set(Model.model_fields) - {"name"}
_JUDGE_KEYS = {f"judge_{key}" for key in _MODEL_KEYS}
_TOP_KEYS = set(Config.model_fields) | _MODEL_KEYS | _JUDGE_KEYS | {"model"}
_PATH_KEYS = ("data", "out", "cache_dir")
_SYNTAX_HINTS = {
    "\\": "Write a Windows path in single quotes, or with forward slashes.",
    "\N{NO-BREAK SPACE}": "It has non-breaking spaces, as pasted text does: type plain ones.",
    "```": "Remove the ``` lines that were pasted with it.",
}

Table = dict[str, Any]


def build_config(
    file: Path | None, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Config:
    """Keys are flat, as flags are (`rpm`, `judge_rpm`), or sit in `model`, `models` and `judge` tables."""
    merged = _nest(_read(file), f"{file}: ") if file else {}
    given = _nest({key: value for key, value in options.items() if value is not None}, "")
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


def _read(file: Path) -> Table:
    text = read_text(file, limit=MAX_CONFIG_BYTES)
    try:
        table = _normal_keys(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        hints = [hint for sign, hint in _SYNTAX_HINTS.items() if sign in text]
        hint = " ".join(hints) or "Text needs straight quotes, and numbers a decimal point."
        raise UsageError(f"{file} is not valid TOML: {error}. {hint}") from None
    for key in _PATH_KEYS:
        if key in table:
            table[key] = _beside(file, table[key])
    if isinstance(table.get("templates"), dict):
        table["templates"] = {name: _beside(file, path) for name, path in table["templates"].items()}
    return table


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
