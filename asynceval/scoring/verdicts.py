"""Where the engine finds the readers of verdicts."""

from asynceval.scoring.graders.verdicts import read_choice, read_score

__all__ = ["read_choice", "read_score"]
