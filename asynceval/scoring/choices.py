"""Which option a reply picks, where that is beyond doubt. Anything else is left to the judge.

A reply *states* a letter by opening or closing with it, or in words such as "the answer is C". All of
its statements must agree, unless it ends by declaring its answer. Every pattern looks at a bounded
stretch of text, so the time taken is linear in the reply's length.
"""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from asynceval.scoring.wording import is_supposed, plain, sentence_around

_CLOSERS = "\"')]}"
_LETTER = r"""[\s"'(\[{:>-]{0,12}(?:(?:option|choice|letter) ["'(\[]{0,2})?(?P<letter>[a-z])(?![a-z0-9])"""
_APT = r"(?:correct|best|right|final|closest|most (?:likely|accurate|appropriate|suitable|plausible))"
_NOUN = r"(?:answer|option|choice)"
_LABELLED = re.compile(
    rf"""(?:\b(?P<final>final )?(?:answer|(?:{_APT}|selected|chosen) (?:option|choice))["']? ?[:=]"""
    rf"""|(?<![^\n"'])(?:choice|letter)["']? ?:|(?<![^\n])answer ?\n|答案[是为]?){_LETTER}""",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"\b(?:(?:(?:the|my|our) answer|{_APT} {_NOUN}|(?<![^\n])answer)"
    r"(?: (?:to|for|based|from|among|here)\b[^.:;\n]{0,80}?)? (?:is|would be|should be|must be)"
    rf"|(?:I|we)(?:'ll|'d| will| would)? (?:choose|chose|select|pick|go with)){_LETTER}",
    re.IGNORECASE,
)
_AS_SUBJECT = re.compile(
    r"""(?:(?:^|(?<=[\n.,:] )|(?<=\n))["'(]?|\b(?i:option|choice|so|thus|therefore) ["'(]?)"""
    rf"""(?P<letter>[A-Z])["')]? is (?:the {_APT} (?:{_NOUN}|one)|the answer|correct)\b"""
    r"""(?! (?:only|if|in)\b)"""
)
_LINE_START = re.compile(_LETTER, re.IGNORECASE)
_MENTION = re.compile(
    r"(?<![\w'°-])(?!A (?!(?:is|or|and|\w+ould|seems|fits)\b)\w|I[ '](?!is\b)\w)[A-Z](?![\w'-]\w)\b"
)
_ENDS_LETTER = re.compile(
    r"""["']?(?: ?(?:$|\n|[)\]}。]|[.,:;!](?!\w)|\.(?=\w\w)|[—–]|- |[("]|'(?!\w))"""
    r"| (?:because|since|as|based|given|according|final answer)\b)",
    re.IGNORECASE,
)
_SECOND_LETTER = re.compile(
    r"""["')\].]{0,3} ?[,/&;+]? ?\(?(?:(?:and|or) )?[("']?(?:[Oo]ption )?([A-Za-z])(?: ?$"""
    r"""|[\n.,)"])"""
)
_REJECTION = re.compile(
    r"n't\b|\b(?:not|no|neither|nor|never|cannot|incorrect|wrong|false|invalid|inaccurate|unlikely|less"
    r"|irrelevant|ruled? out|eliminat\w+)\b",
    re.IGNORECASE,
)
_REJECTED_HERE = re.compile(
    r"""[\s"').:,(—–-]{0,5}(?:(?:this|that|which|it) )?(?:option )?(?:is |would be )?"""
    r"(?:incorrect|wrong|not (?:correct|right|the answer))(?: ?$|[\n.,;:)]| (?:because|since|as)\b)",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:wait[,.!]|on second thought|on reflection|scratch that|correction:|I was wrong|actually, no\b)",
    re.IGNORECASE,
)


class _Force(IntEnum):
    PLACED = 0
    """The letter opens or closes the reply."""
    WORDED = 1
    LABELLED = 2
    FINAL = 3


class _Statement(NamedTuple):
    end: int
    force: _Force
    letter: str | None
    """None if it names several options, none that exists, or one by letter and another by text."""


def extract_choice(reply: str, options: Mapping[str, str]) -> str | None:
    """The letter of the option that `reply` picks, or None if the rules cannot be sure."""
    bare = reply.strip()
    if bare in options:
        return bare
    return _Reading(plain(bare), options).choice()


def _comparable(text: str) -> str:
    return text.lower().strip(" \n\"'").removesuffix(".").rstrip("\"'")


class _Reading:
    def __init__(self, text: str, options: Mapping[str, str]) -> None:
        self.text = text
        self.options = {letter: _comparable(plain(option)) for letter, option in options.items()}

    def choice(self) -> str | None:
        bare = self.text.strip(" \n.:!([{" + _CLOSERS)
        if len(bare) == 1 and bare.upper() in self.options:
            return bare.upper()
        whole = _comparable(self.text)
        if quoted := [letter for letter, option in self.options.items() if option and option == whole]:
            return quoted[0] if len(quoted) == 1 and self._opening_agrees(quoted[0]) else None

        statements = sorted(self._statements(), key=lambda statement: statement[:2])
        if not statements:
            return None
        last = statements[-1]
        # A declared answer settles what the reasoning before it wavered over.
        floor = last.force if last.force >= _Force.LABELLED else _Force.PLACED
        if any(other.letter != last.letter for other in statements if other.force >= floor):
            return None
        return None if self._wavers_after(last) else last.letter

    def _opening_agrees(self, letter: str) -> bool:
        """False for a reply such as "B. A" that is both one option's text and another's letter and text."""
        found = _LINE_START.match(self.text)
        if not found or found["letter"] in (letter, None):
            return True
        return found["letter"] not in self._options_at(self._past_punctuation(found.end()))

    def _statements(self) -> Iterator[_Statement]:
        text = self.text
        for found in _LABELLED.finditer(text):
            label = text[max(0, found.start() - 12) : found.start()].lower()
            if not label.endswith(("incorrect ", "wrong ", "possible ", "alternative ")):
                yield from self._stated(found, _Force.FINAL if found["final"] else _Force.LABELLED)
        for found in _IN_WORDS.finditer(text):
            if not is_supposed(text, found.start(), found.end()):
                yield from self._stated(found, _Force.WORDED)
        for found in _AS_SUBJECT.finditer(text):
            if found["letter"] in self.options and not is_supposed(text, found.start(), found.end()):
                listed = _MENTION.search(text, max(0, found.start("letter") - 14), found.start("letter"))
                yield _Statement(found.end(), _Force.WORDED, None if listed else found["letter"])
        if opening := _LINE_START.match(text):
            yield from self._stated(opening, _Force.PLACED)
        yield from self._closing()

    def _closing(self) -> Iterator[_Statement]:
        """A last line that holds a letter and at most its option's text, unless it ends a list."""
        start = self.text.rfind("\n") + 1
        if not start or not (found := _LINE_START.match(self.text, start)):
            return
        for statement in self._stated(found, _Force.PLACED):
            if self.text[statement.end :].strip(" ." + _CLOSERS):
                continue
            earlier = re.findall(r"(?m)^(?:- |Option )?\(?([A-Z])(?:[.):]|$)", self.text[:start])
            if set(earlier) <= {statement.letter} and not is_supposed(self.text, start - 1, start - 1):
                yield statement

    def _stated(self, found: re.Match[str], force: _Force) -> Iterator[_Statement]:
        """What the letter that ends `found` states, if it is an option's letter and not a word."""
        text, (start, end) = self.text, found.span("letter")
        letter = found["letter"].upper()
        described = self._options_at(after := self._past_punctuation(end))
        if letter in described:
            end = after + len(self.options[letter])
        elif not _ENDS_LETTER.match(text, end):
            if _SECOND_LETTER.match(text, end):
                yield _Statement(end, force, None)
            return
        elif found["letter"].islower() and not re.match(r"[)\]]|[.\"']{0,2}(?:$|[\n}])", text[end : end + 4]):
            return
        second = _SECOND_LETTER.match(text, end)
        doubtful = (
            letter not in self.options
            or (second is not None and second[1].upper() in self.options and second[1].upper() != letter)
            or _REJECTED_HERE.match(text, end) is not None
            or text.startswith("?", end)
        )
        if letter not in described:
            # "B. Red" where red is C, or "E. coli" where that is option A's text.
            named = described | {other for other in self._options_at(start) if len(self.options[other]) > 2}
            doubtful = doubtful or bool(named - {letter})
        yield _Statement(end, force, None if doubtful else letter)

    def _past_punctuation(self, position: int) -> int:
        ahead = self.text[position : position + 8]
        return position + len(re.match(r"""(?:[ .:,"'()\]—–]|- )*""", ahead)[0])  # type: ignore[index]

    def _options_at(self, position: int) -> set[str]:
        """The options with the longest text that is written out from `position`."""
        found = {
            letter: len(option)
            for letter, option in self.options.items()
            if option
            and self.text[position : position + len(option)].lower() == option
            and not re.match(r"\w|[.,]\d", self.text[position + len(option) : position + len(option) + 2])
        }
        return {letter for letter, length in found.items() if length == max(found.values())}

    def _wavers_after(self, statement: _Statement) -> bool:
        """The reply goes on to take its answer back, or to bring up another option without rejecting it."""
        if _RETRACTION.search(self.text, statement.end):
            return True
        return any(
            found[0] in self.options
            and found[0] != statement.letter
            and not _REJECTION.search(sentence_around(self.text, found.start(), found.end() + 2))
            for found in _MENTION.finditer(self.text, statement.end)
        )
