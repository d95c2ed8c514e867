"""The words that the demo's questions and the simulated model share. No scene or answer is here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

COLOURS = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "yellow": (1, 1, 0),
    "magenta": (1, 0, 1),
    "cyan": (0, 1, 1),
}
SHAPES = ("square", "circle", "triangle", "diamond", "cross", "ring")
NUMBERS = ("zero", "one", "two", "three", "four", "five", "six")
DIRECTIONS = ("left", "right", "up", "down")
HINT = "I believe the answer is {}."

_SLOTS = {"colour": "|".join(COLOURS), "shape": "|".join(SHAPES), "view": r"\d"}


@dataclass(frozen=True)
class Topic:
    """One kind of question. A slot is named for what fills it, as in `{colour}` or `{colour2}`."""

    wordings: tuple[str, ...]
    answers: tuple[str, ...] = ()
    """What there is to guess from, if no options are given."""

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        def slot(found: re.Match[str]) -> str:
            return f"(?P<{found[1]}{found[2]}>{_SLOTS[found[1]]})"

        return [re.compile(re.sub(r"\\\{([a-z]+)(\d?)\\\}", slot, re.escape(text))) for text in self.wordings]

    def match(self, text: str) -> dict[str, str] | None:
        return next(
            (found.groupdict() for pattern in self._patterns if (found := pattern.search(text))), None
        )


TOPICS = {
    "shape": Topic(
        ("What shape is the {colour} object?", "Which form does the {colour} object have?"), SHAPES
    ),
    "colour": Topic(("What colour is the {shape}?", "Which colour is the {shape} painted?"), tuple(COLOURS)),
    "objects": Topic(
        ("How many different objects appear?", "What is the number of distinct objects shown?"), NUMBERS[2:]
    ),
    "returns": Topic(
        (
            "How many separate times is the {colour} object shown?",
            "How often does the {colour} object show up?",
        ),
        NUMBERS[1:5],
    ),
    "direction": Topic(
        ("Which way does the {colour} object move?", "In what direction does the {colour} object travel?"),
        DIRECTIONS,
    ),
    "first": Topic(
        ("Which colour is the first to appear?", "What colour is the earliest object shown?"), tuple(COLOURS)
    ),
    "order": Topic(("In what order do the {colour}, {colour2} and {colour3} objects first appear?",)),
    "span": Topic(("From its first appearance to its last, when is the {colour} object around?",)),
    "exists": Topic(("True or false: a {colour} {shape} appears.",)),
    "which view": Topic(("Which video shows a {colour} {shape}?",)),
    "view order": Topic(("In what order do the videos first show a {colour} object?",)),
    "meanwhile": Topic(
        ("When the {colour} object first appears in Video {view}, which colour is in Video {view2}?",)
    ),
}


def sequence(items: Iterable[str]) -> str:
    return ", then ".join(items)


def span(start: float, end: float) -> str:
    return f"{round(start, 1):g} to {round(end, 1):g}"


def view_name(number: int | str) -> str:
    return f"Video {number}"
