"""Reading a start and an end, which are scored by their overlap with the gold ones."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import pairwise

from asynceval.core.question import Question
from asynceval.scoring.graders.numerals import in_digits, spelt
from asynceval.scoring.graders.reading import Reader
from asynceval.scoring.graders.wording import is_doubtful, plain

_DECIMAL = r"\d{1,9}(?:\.\d{1,20})?"
_SECONDS = r" ?(?:(?:sec(?:ond)?s?|s)(?![a-z])|秒)"
_TIME = re.compile(
    rf"(?<![a-z\d.])(?<!\d:)(?:(?P<clock>\d{{1,4}}(?::[0-5]\d){{1,2}}(?:\.\d{{1,20}})?)(?:{_SECONDS})?"
    rf"|(?P<minutes>{_DECIMAL}) ?(?:(?:min(?:ute)?s?|m)(?![a-z])|分钟?)"
    rf"(?:(?: and)? ?(?P<more>{_DECIMAL}){_SECONDS})?"
    rf"|(?P<seconds>{_DECIMAL})(?P<unit>{_SECONDS})?)(?![\da-z%]|[.:]\d)",
    re.IGNORECASE,
)
_MARKS = r"""[\s"'<>()\[\]]{0,4}"""
_RANGE = re.compile(
    rf"{_MARKS}(?:mark )?(?:--?>?|[–—~→到至]"
    rf"|(?:up )?(?:to|until|till|through)(?: about| around| the)?){_MARKS}",
    re.IGNORECASE,
)
_AND = re.compile(r" and (?:about |around )?", re.IGNORECASE)
_COMMA = re.compile(rf"{_MARKS}[,;]{_MARKS}")
_MORE = re.compile(r" ?[,;] ?\d")
_BARE = re.compile(r"(?:[\W_]|from|to|between|and|start|end|time)*+", re.IGNORECASE)
_STARTS = re.compile(r"\b(?:start|begin|from)[^\d]{0,40}$", re.IGNORECASE)
_ENDS = re.compile(r"[^\d]{0,80}\b(?:end|finish|stop|until)[^\d]{0,30}", re.IGNORECASE)
# Another unit, a duration, the whole video's length, or an end that counts from somewhere else.
_NO_SPAN_BEFORE = re.compile(
    r"\b(?:frames?|images?)\W{1,3}$|(?<![^\s\[(])-$|\b(?:takes|took|lasts|for)(?: about| around)? $"
    r"|\b(?:video|clip) (?:runs|lasts|spans|goes)(?: from)? $",
    re.IGNORECASE,
)
_NO_SPAN_AFTER = re.compile(
    r" ?(?:frames|ms|milliseconds|hours?|percent|times|later|more|earlier|before the)\b", re.IGNORECASE
)
_COUNTED = re.compile(r" (?!(?:in|is|as|and|when|where|while|because|since)\b)[a-z]")


class Span(Reader):
    id = "span-1"
    form = "its start and its end, in seconds, in the form START to END"

    def gold(self, text: str, options: Mapping[str, str] | None) -> str:
        text = plain(text)
        spans = list(_spans(text))
        if len(spans) != 1 or spans[0] is None or not _BARE.fullmatch(_TIME.sub("", text, 2)):
            raise ValueError("is not a start and an end, such as 3.5 to 9 or 1:05 to 1:20.")
        if spans[0][0] >= spans[0][1]:
            raise ValueError("does not end after it starts.")
        return " to ".join(map(spelt, spans[0]))

    def parse(self, question: Question, text: str) -> str | None:
        spans = set(_spans(text := in_digits(text)))
        if len(spans) != 1 or (span := spans.pop()) is None or is_doubtful(text):
            return None
        times = {_seconds(time) for time in _TIME.finditer(text) if time["unit"] or not time["seconds"]}
        if not times <= set(span):
            return None  # Another time may be the one that it means.
        return " to ".join(map(spelt, sorted(span)))

    def match(self, question: Question, answer: str, gold: str) -> float:
        """In exact arithmetic, so that an IoU of just 0.5 reaches that threshold."""
        starts, ends = zip(*(map(Fraction, span.split(" to ")) for span in (answer, gold)), strict=True)
        return float(max(min(ends) - max(starts), Fraction(0)) / (max(ends) - min(starts)))


def _spans(text: str) -> Iterator[tuple[Fraction, Fraction] | None]:
    """Each pair of times that are joined as a start and an end. None for one that is not of times."""
    for first, second in pairwise(_TIME.finditer(text)):
        before, gap = text[max(0, first.start() - 60) : first.start()], text[first.end() : second.start()]
        bracketed = before.rstrip(" \n\"'").endswith(("[", "(")) or not before
        if not (
            _RANGE.fullmatch(gap)
            or (gap.isspace() and not before and second.end() == len(text))
            or (_AND.fullmatch(gap) and "between" in before[-24:].lower())
            or (_COMMA.fullmatch(gap) and bracketed and not _MORE.match(text, second.end()))
            or (_STARTS.search(before) and _ENDS.fullmatch(gap))
        ):
            continue
        if _NO_SPAN_BEFORE.search(before) or _NO_SPAN_AFTER.match(text, second.end()):
            yield None
        elif (
            first[0] == first["seconds"]
            and second[0] == second["seconds"]
            and _COUNTED.match(text, second.end())
        ):
            yield None  # "1 to 2 people"
        elif first["clock"] and _seconds(second) < _seconds(first) and not second["clock"]:
            yield None  # "1:05-20"
        elif first["seconds"] and not first["unit"] and second["minutes"] and not second["more"]:
            yield _seconds(first) * 60, _seconds(second)  # "1 to 2 minutes"
        else:
            yield _seconds(first), _seconds(second)


def _seconds(time: re.Match[str]) -> Fraction:
    if time["clock"]:
        parts = reversed(time["clock"].split(":"))
        return sum((Fraction(part) * 60**place for place, part in enumerate(parts)), Fraction(0))
    return Fraction(time["minutes"] or 0) * 60 + Fraction(time["more"] or time["seconds"] or 0)
