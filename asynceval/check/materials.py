"""The trials as files: a question file for the task `custom`, and a video for each question."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import orjson

from asynceval.check.trials import PAINTS, Trial
from asynceval.core.digest import digest
from asynceval.media.synthesis import SOUND_RATE, Sound, write_video

_BEEP_HERTZ = 880


def write_materials(folder: Path, trials: Mapping[str, Trial], side: int) -> dict[str, Path]:
    """Always the same bytes, so that a check can be continued. Returns the template that adds no words."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for name, trial in trials.items():
        # Trials with the same frames share a file, as questions that can share the prompt cache do.
        video = f"{digest(trial.frames, trial.beeps, length=8)}.mp4" if trial.frames else ""
        if video:
            _film(folder / video, trial, width=side // 2 * 2, height=side * 9 // 32 * 2)
        rows.append({"id": name, "question": trial.question, "video": video})
    (folder / "questions.jsonl").write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
    (folder / "prompt.txt").write_text("{question}")
    return {"open": folder / "prompt.txt"}


def _film(path: Path, trial: Trial, width: int, height: int) -> None:
    pictures = {name: np.full((height, width, 3), PAINTS[name], np.uint8) for name in set(trial.frames)}
    sound = _beeps(trial.beeps, len(trial.frames)) if trial.beeps else None
    write_video(path, map(pictures.__getitem__, trial.frames), width=width, height=height, fps=1, sound=sound)


def _beeps(count: int, seconds: int) -> Sound:
    """One a second, after a second of silence."""
    times = np.arange(seconds * SOUND_RATE) / SOUND_RATE
    sounding = (times >= 1) & (times < count + 1) & (times % 1 < 0.3)
    return np.asarray(0.6 * np.sin(2 * np.pi * _BEEP_HERTZ * times) * sounding, np.float32)
