"""Reading a judge's verdict. None means unreadable, which is never a pass or a fail."""

import re
from collections.abc import Iterable

from asynceval.core.records import NO_CHOICE
from asynceval.scoring.choices import extract_choice
from asynceval.scoring.wording import is_supposed, plain

TOP_SCORE = 5
_NO_CHOICE_LETTER = "X"

_NUMBER = r"(?P<number>-?\d{1,6}(?:[.,]\d{1,20})?)(?: ?(?:/|out of) ?(?P<scale>\d{1,6}(?:\.\d{1,6})?))?"
_BARE = re.compile(
    rf"""[\["'(]{{0,2}}(?:(?:yes|no|correct|incorrect)["']?[,:]?\s)?{_NUMBER}[\]"').]{{0,3}}""", re.I
)
_FIELD = re.compile(
    r"""(?<![a-z])(?<!confidence[ _])(?<!max[ _])(?<!maximum[ _])(?:score|rating)(?: ?\(0 ?(?:-|to) ?5\))?"""
    rf"""\\?["']?\s?[:=]\s?\\?["'\[]{{0,2}}{_NUMBER}""",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    r"\b(?:(?:the|my|its|final) score is|(?:score|rate) (?:it|this)(?: an?| as)?"
    r"|(?:give|assign|award|deserve|earn|get|receive)s? (?:\w{1,12} ){0,3}a score of) " + _NUMBER,
    re.IGNORECASE,
)
_UNFINISHED = re.compile(r"\w|%|\.\d|, ?\d| ?(?:[-–/~]|to|or) ?\d| or (?:more|less|higher|lower|above|below)")
# A quoted value ends at a quote before a comma or brace, since judges leave apostrophes unescaped.
_PROSE_VALUE = re.compile(
    r"""(?<=["'])(?<!score["'])(?<!rating["'])\s?:\s?(["'])(?:\\.|(?!\1\s?(?:[,}]|$)|\1\n|\1 \1score).)*+""",
    re.IGNORECASE | re.DOTALL,
)


def read_score(text: str) -> float | None:
    """The one score from 0 to 5 that the judge gives, in JSON, a Python dictionary or words."""
    # A reason may quote a reply that imitates a verdict, so quoted values are not searched.
    text = _PROSE_VALUE.sub(": ", plain(text))
    if bare := _BARE.fullmatch(text):
        return _score(bare)
    scores = {_score(found) for found in _FIELD.finditer(text)}
    scores |= {_score(found) for found in _IN_WORDS.finditer(text) if not is_supposed(text, *found.span())}
    return scores.pop() if len(scores) == 1 else None


def _score(found: re.Match[str]) -> float | None:
    score = float(found["number"].replace(",", "."))
    if _UNFINISHED.match(found.string, found.end()) or float(found["scale"] or TOP_SCORE) != TOP_SCORE:
        return None
    return abs(score) if 0 <= score <= TOP_SCORE else None


def read_choice(text: str, letters: Iterable[str]) -> str | None:
    """The letter that the judge says was chosen, or NO_CHOICE for its X, unless X is an option."""
    options = dict.fromkeys(letters, "")
    choice = extract_choice(text, {_NO_CHOICE_LETTER: "no choice", **options})
    return choice if choice is None or choice in options else NO_CHOICE
