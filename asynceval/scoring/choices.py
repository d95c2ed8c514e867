"""Where the engine finds the letter rules."""

from asynceval.scoring.graders.letters import extract_choice

__all__ = ["extract_choice"]
