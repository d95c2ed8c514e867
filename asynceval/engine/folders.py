"""Which folder a run belongs in, and whether a folder can continue it."""

import platform
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.layout import Layout
from asynceval.core.records import FORMAT_VERSION, DatasetEntry, Manifest
from asynceval.core.version import __version__
from asynceval.store.lines import JOURNAL
from asynceval.store.manifest import EXPERIMENT, MANIFEST, read_manifest
from asynceval.store.questions import QUESTIONS
from asynceval.store.writing import writable

DEFAULT_ROOT = Path("runs")


@dataclass(frozen=True, kw_only=True)
class Identity:
    task: str
    model: str
    label: str
    settings: dict[str, Any]
    base_urls: list[str]
    max_output_tokens: int | None

    @property
    def digest(self) -> str:
        return digest(self.task, self.model, self.settings)

    def manifest(self, path: Path, dataset: DatasetEntry, layout: Layout) -> Manifest:
        before = read_manifest(path) if (path / MANIFEST).exists() else None
        return {
            "format": FORMAT_VERSION,
            "created": before["created"] if before else time.time(),
            "task": self.task,
            "model": self.model,
            "label": self.label,
            "simulated": self.model.partition("/")[2].startswith("simulated"),
            "dataset": dataset,
            "settings": self.settings | {"max_output_tokens": self.max_output_tokens},
            "layout": layout,
            "versions": {"asynceval": __version__, "python": platform.python_version()}
            | {library: version(library) for library in ("aiohttp", "av", "genai-prices", "simplejpeg")},
        }

    def differences(self, manifest: Manifest) -> list[str]:
        """What keeps the folder from continuing this run."""
        theirs: dict[str, Any] = {"task": manifest["task"], "model": manifest["model"]} | manifest["settings"]
        ours = {"task": self.task, "model": self.model} | self.settings
        their_cap, our_cap = theirs.pop("max_output_tokens", None), self.max_output_tokens
        found = [
            f"{name} is {_brief(theirs.get(name))} there and {_brief(ours.get(name))} now"
            for name in theirs | ours
            if theirs.get(name) != ours.get(name)
        ]
        if their_cap and our_cap and our_cap < their_cap:
            found.append(f"max_output_tokens is {their_cap} there and only {our_cap} now")
        return found


def place_runs(identities: Sequence[Identity], dataset: DatasetEntry, out: Path | None) -> list[Path]:
    """With several runs, `out` is an experiment folder that holds a run folder for each."""
    with writable(out or DEFAULT_ROOT):
        return _place(identities, dataset, out)


def _place(identities: Sequence[Identity], dataset: DatasetEntry, out: Path | None) -> list[Path]:
    if out and len(identities) == 1 and not (out / EXPERIMENT).exists():
        check_continues(identities[0], out)
        return [out]
    if out and (out / MANIFEST).exists():
        raise UsageError(f"{out} holds a single run, and this command makes several. Choose another --out.")
    paths = [_default_folder(identity, dataset, out) for identity in identities]
    if len(set(paths)) < len(paths):
        raise UsageError("Two of the runs would send the same requests. List each model and condition once.")
    return paths


def check_continues(identity: Identity, path: Path) -> None:
    ours = (path / MANIFEST).exists() or (path / JOURNAL).exists()
    if not ours and (path / QUESTIONS).exists():
        raise UsageError(f"A run would overwrite your file {path / QUESTIONS}. Choose another --out.")
    if (path / MANIFEST).exists() and (differences := identity.differences(read_manifest(path))):
        raise UsageError(
            f"{path} holds a run whose requests differ: {'; '.join(differences)}. "
            "Choose another --out, or leave it out to get a folder for these settings."
        )


def _default_folder(identity: Identity, dataset: DatasetEntry, out: Path | None) -> Path:
    """A folder is found again after its data has moved or been edited, or its output cap raised."""
    root = out or DEFAULT_ROOT
    # Under an explicit --out a run continues when its server has moved.
    requests = digest(identity.digest, None if out else identity.base_urls, length=6)
    found = [
        (path.parent, read_manifest(path.parent)) for path in sorted(root.glob(f"*-{requests}??/{MANIFEST}"))
    ]
    fitting = [
        (manifest["settings"].get("max_output_tokens") or 0, path)
        for path, manifest in found
        if not identity.differences(manifest)
        and (
            manifest["dataset"]["path"] == dataset["path"]
            or manifest["dataset"]["fingerprint"] == dataset["fingerprint"]
        )
    ]
    if fitting:
        return max(fitting)[1]
    name = re.sub(r"[^a-z0-9.]+", "-", f"{identity.task} {identity.label}".lower()).strip("-.")[:80]
    taken = {path.name[-2:] for path, _ in found}
    number = next(text for text in (f"{n:02x}" for n in range(256)) if text not in taken)
    return root / f"{name}-{requests}{number}"


def _brief(value: object) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:50]}… ({digest(value, length=6)})"
