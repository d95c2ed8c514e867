"""run.json, and experiment.json, which lists the run folders that were made together."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.paths import replace_file
from asynceval.core.records import FORMAT_VERSION, Manifest

MANIFEST = "run.json"
EXPERIMENT = "experiment.json"


def read_manifest(folder: Path) -> Manifest:
    return cast(Manifest, _read(folder / MANIFEST, Manifest.__required_keys__))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    _write(folder / MANIFEST, manifest)


def read_experiment(folder: Path) -> list[Path]:
    """Deleting a run's folder takes it out of the experiment."""
    path = folder / EXPERIMENT
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path's, it raises for no name
        return []
    names = _read(path, {"runs"})["runs"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _damaged(path)
    return [folder / name for name in names if os.path.lexists(folder / name)]


def add_to_experiment(folder: Path, runs: Iterable[Path]) -> None:
    names = dict.fromkeys(run.name for run in [*read_experiment(folder), *runs])
    _write(folder / EXPERIMENT, {"format": FORMAT_VERSION, "runs": list(names)})


def _read(path: Path, required: Iterable[str]) -> dict[str, Any]:
    try:
        content = orjson.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        why = f"it has no {path.name}" if os.path.lexists(path.parent) else "it does not exist"
        raise UsageError(
            f"{path.parent} is not a run folder: {why}. Give the folder that `asynceval run` printed."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except orjson.JSONDecodeError:
        content = None
    version = content.get("format") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format {version}, and this version reads up to {FORMAT_VERSION}. Upgrade asynceval."
        )
    if not isinstance(version, int) or not content.keys() >= set(required):
        raise _damaged(path)
    return cast(dict[str, Any], content)


def _damaged(path: Path) -> UsageError:
    return UsageError(
        f"{path} is damaged. Delete that file alone and run again with --out: no reply is lost."
    )


def _write(path: Path, content: object) -> None:
    replace_file(path, [orjson.dumps(content, option=orjson.OPT_INDENT_2), b"\n"])
