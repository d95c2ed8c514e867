"""The conditions that make up each experiment. The first is the baseline, where there is one."""

from collections.abc import Sequence
from typing import get_args

from asynceval.core.errors import UsageError
from asynceval.core.settings import Ablation, Config
from asynceval.engine.study import Variation


def ablations(config: Config, only: Sequence[str] = ()) -> list[Variation]:
    """On frames, for the baseline too: the frame ablations have no counterpart in video."""
    _leave_to_experiment(config, "ablation")
    kinds = (None, *dict.fromkeys(only or get_args(Ablation)))
    return [{"ablation": kind, "input": config.input or "frames"} for kind in kinds]


def blind_trials(config: Config, tries: int) -> list[Variation]:
    _leave_to_experiment(config, "ablation")
    return [{}, {"ablation": "no-video", "trials": tries}]


def frame_sweep(config: Config, counts: Sequence[int]) -> list[Variation]:
    _leave_to_experiment(config, "frames")
    return [{"frames": count} for count in sorted(set(counts))]


def _leave_to_experiment(config: Config, setting: str) -> None:
    if getattr(config, setting) is not None:
        raise UsageError(f"This command varies `{setting}` itself. Leave it out of the flags and the config.")
