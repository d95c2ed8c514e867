"""Which folder a run belongs in, and whether a folder can continue it."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.records import Manifest
from asynceval.store.lines import JOURNAL
from asynceval.store.manifest import EXPERIMENT, MANIFEST, read_manifest
from asynceval.store.questions import QUESTIONS
from asynceval.store.writing import writable

DEFAULT_ROOT = Path("runs")
CLIP_FPS = "clip_fps"
"""The setting that says that clips hold only the frames which the host samples, and at what rate."""
_CAP = "max_output_tokens"


def identity(manifest: Manifest) -> str:
    """Equal for runs that send the same request for the same question, whatever their output caps."""
    settings = {name: value for name, value in manifest["settings"].items() if name != _CAP}
    return digest(manifest["task"], manifest["model"], settings)


def is_experiment(out: Path | None, *, several: bool) -> bool:
    """With several runs, `out` is an experiment folder that holds a run folder for each."""
    with writable(out or DEFAULT_ROOT):
        if out and several and (out / MANIFEST).exists():
            raise UsageError(
                f"{out} holds a single run, and this command makes several. Choose another --out, and add "
                f"--reuse {out} to keep its replies."
            )
        return out is not None and (several or (out / EXPERIMENT).exists())


def check_continues(ours: Manifest, path: Path) -> None:
    with writable(path):
        is_run = (path / MANIFEST).exists()
        if not is_run and not (path / JOURNAL).exists() and (path / QUESTIONS).exists():
            raise UsageError(f"A run would overwrite your file {path / QUESTIONS}. Choose another --out.")
    if is_run and (differences := _differences(ours, read_manifest(path))):
        raise UsageError(
            f"{path} holds a run whose requests differ: {'; '.join(differences)}. "
            "Choose another --out for `asynceval run`, or leave it out to get a folder for these settings."
        )


def find_folder(
    ours: Manifest, base_urls: Sequence[str], experiment: Path | None, taken: Collection[Path] = ()
) -> Path:
    """A folder is found again after its data has moved or been edited, or its output cap raised."""
    root, dataset = experiment or DEFAULT_ROOT, ours["dataset"]
    # Under an explicit --out a run continues when its server has moved.
    requests = digest(identity(ours), None if experiment else base_urls, length=6)
    with writable(root):
        found = {path.parent: read_manifest(path.parent) for path in root.glob(f"*-{requests}??/{MANIFEST}")}
    fitting = [
        (theirs["settings"].get(_CAP) or 0, path)
        for path, theirs in found.items()
        if not _differences(ours, theirs)
        and theirs.get("title") == ours.get("title")
        and (
            theirs["dataset"]["path"] == dataset["path"]
            or theirs["dataset"]["fingerprint"] == dataset["fingerprint"]
        )
    ]
    if fitting:
        return max(fitting)[1]
    words = f"{ours.get('title', ours['task'])} {ours['label']}".lower()
    name = re.sub(r"[^a-z0-9.]+", "-", words).strip("-.")[:80]
    used = {path.name[-2:] for path in (*found, *taken) if path.name[:-2].endswith(requests)}
    number = next(text for text in (f"{n:02x}" for n in range(256)) if text not in used)
    return root / f"{name}-{requests}{number}"


def as_begun_with_every_frame(
    ours: Manifest,
    base_urls: Sequence[str],
    path: Path | None,
    experiment: Path | None,
    reused: Iterable[Path],
) -> Manifest | None:
    """Our manifest without sampled clips, if its folder began so, or only the runs that it reuses did.

    Changing the kind would buy all again.
    """
    if CLIP_FPS not in ours["settings"]:
        return None
    plain = ours.copy()
    plain["settings"] = {name: value for name, value in ours["settings"].items() if name != CLIP_FPS}
    for manifest in (ours, plain):
        folder = path or find_folder(manifest, base_urls, experiment)
        with writable(folder):
            if (folder / MANIFEST).exists():
                return None if CLIP_FPS in read_manifest(folder)["settings"] else plain
    offered = {identity(read_manifest(run)) for run in reused}
    return plain if identity(plain) in offered and identity(ours) not in offered else None


def _differences(ours: Manifest, theirs: Manifest) -> list[str]:
    """What keeps their folder from continuing our run."""
    now: dict[str, Any] = {"task": ours["task"], "model": ours["model"]} | ours["settings"]
    there: dict[str, Any] = {"task": theirs["task"], "model": theirs["model"]} | theirs["settings"]
    our_cap, their_cap = now.pop(_CAP, None), there.pop(_CAP, None)
    found = [
        f"{name} is {_brief(there.get(name))} there and {_brief(now.get(name))} now"
        for name in there | now
        if there.get(name) != now.get(name)
    ]
    if their_cap and our_cap and our_cap < their_cap:
        found.append(f"{_CAP} is {their_cap} there and only {our_cap} now")
    return found


def _brief(value: object) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:50]}… ({digest(value, length=6)})"
