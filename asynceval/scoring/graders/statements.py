"""Where in a reply its answer stands, whatever kind of answer that is."""

import re
from collections.abc import Callable

from asynceval.scoring.wording import RETRACTION, is_supposed

_LONGEST = 2000
"""Of a stretch that is read as one answer. It keeps the time linear in the reply's length."""
_MOST_STATEMENTS = 20

_LABEL = re.compile(
    r"""\b(?<!incorrect )(?<!wrong )(?<!possible )(?<!alternative )(?P<final>final[ _])?answers?["']? ?[:=]"""
    r"|(?<![^\n])(?:final )?answer(?=\n)|答案[是为為:]:?",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"\b(?:(?:the|my|final|correct|best) answers?|correct (?:options?|choices?)) (?:is|are|would be)\b:?",
    re.IGNORECASE,
)


def stated(text: str, parse: Callable[[str], str | None]) -> str | None:
    """What `parse` finds after each "Answer:", or else "the answer is", or else in the text as a whole.

    Statements must agree, but a final answer outranks the others, as does one after a retraction.
    """
    marks = list(_LABEL.finditer(text))
    marks = [mark for mark in marks if mark["final"]] or marks
    marks = marks or [mark for mark in _LEAD_IN.finditer(text) if not is_supposed(text, *mark.span())]
    if not marks:
        return _unmarked(text, parse)
    if len(marks) > _MOST_STATEMENTS or RETRACTION.search(text, marks[-1].end()):
        return None
    marks = [mark for mark in marks if not RETRACTION.search(text, mark.end())]
    answers = {_after(text, mark.end(), parse) for mark in marks}
    return answers.pop() if len(answers) == 1 else None


def _after(text: str, start: int, parse: Callable[[str], str | None]) -> str | None:
    """An answer may take several lines, or be followed by lines that explain it."""
    rest = text[start : start + _LONGEST].strip()
    while again := _LABEL.match(rest):
        rest = rest[again.end() :].strip()
    line = rest.partition("\n")[0]
    return parse(rest) or (parse(line) if line != rest and not parse(rest[len(line) + 1 :]) else None)


def _unmarked(text: str, parse: Callable[[str], str | None]) -> str | None:
    return parse(text) if len(text) <= _LONGEST and not RETRACTION.search(text) else None
