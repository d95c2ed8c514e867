"""Which option a reply picks, where that is beyond doubt. Anything else is left to the judge.

A reply *states* a letter by opening or closing with it, or in words such as "the answer is C". Its
statements must agree (docs/grading.md). Each is read from a bounded stretch of text, so the time taken
is linear in the reply's length.
"""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import NamedTuple

from asynceval.scoring.graders.picks import picked
from asynceval.scoring.graders.wording import RETRACTION, is_rejected, is_supposed, plain, plain_answer

_WRAPPING = " \n.:!\"'()[]{}"
_APT = r"(?:correct|best|right|final|closest|chosen|selected|most (?:likely|accurate|appropriate|plausible))"
_NOUN = r"(?:answer|option|choice)"

# What comes before a stated letter.
_LABEL = re.compile(
    r"\b(?<!incorrect )(?<!wrong )(?<!possible )(?<!alternative )(?P<final>final[ _])?"
    rf"""(?:answer|{_APT}[ _](?:option|choice|letter))["']? ?[:=]"""
    r"""|(?<![^\n"'])(?:choice|letter)["']? ?:|(?<![^\n])answer(?=\n)|答案[是为]?""",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    rf"\b(?:(?:(?:the|my|our) answer|{_APT} {_NOUN}|(?<![^\n])answer)"
    r"(?: (?:to|for|based|from|among|here)\b[^.:;\n]{0,80}?)? (?:is|would be|should be|must be)"
    r"|(?:I|we)(?:'ll|'d| will| would)? (?:choose|chose|select|pick|go with)"
    r"|the (?:reply|response) (?:chooses|chose|selects|picks|settles on))\b",
    re.IGNORECASE,
)
_LETTER = re.compile(
    r"""[\s"'(\[{:>-]{0,12}(?:(?:option|choice|letter):? ["'(\[]{0,2})?(?P<letter>[a-z])(?![a-z0-9])""",
    re.IGNORECASE,
)
_AS_SUBJECT = re.compile(
    r"""(?:(?<![^\n])|(?<=[.,:] )|\b(?i:option|choice|so|thus|therefore) )["'(]?(?P<letter>[A-Z])["')]? """
    rf"(?:(?:is )?the {_APT} (?:{_NOUN}|one)|is the answer|is correct)\b(?! (?:only|if|in)\b)"
)

_INTRODUCTION = re.compile(rf"(?:the )?(?:{_APT} )?{_NOUN}(?: is:?|:)\s", re.IGNORECASE)
_OWN_LABEL = re.compile(r"(?:Option )?[(\[]?([A-Z])(?:[)\]][.:]?|[.:]| -)\s?")

# What comes after one.
_SEPARATOR = re.compile(r"""(?:[ .:,"'()\]—–]|- ){0,8}""")
_ENDING = re.compile(
    r"""["']?(?: ?(?:$|[\n)\]}。—–]|[.,:;!](?!\w)|\.(?=\w\w)|- |(?<![AaI] )[("]|'(?!\w))"""
    r"| (?:because|since|as|based|given|according|final answer)\b| \([^()\n]{1,200}\)\.?(?:$|\n))",
    re.IGNORECASE,
)
_SMALL_LETTER_ENDING = re.compile(r"""[)\]]|[."']{0,2}(?:$|[\n}])""")
_SECOND_LETTER = re.compile(
    r"""["')\].]{0,3} ?[,/&;+]? ?\(?(?:(?:and|or) )?[("']?(?:option )?([a-z])(?: ?$|[\n.,)"])""",
    re.IGNORECASE,
)
_CALLED_WRONG = re.compile(
    r"""[\s"').:,(—–-]{0,5}(?:(?:This|That|It|[^.;\nA-Z]{0,60}?) ?(?:is|would be) )?"""
    r"(?i:incorrect|wrong|not (?:correct|right|it|the (?:\w+ )?answer))\b(?! (?!because|since|as)\w)"
)

# A capital on its own, unless it is the article or the pronoun.
MENTION = re.compile(
    r"(?<![\w'°-])(?!A (?!(?:is|or|and|\w+ould|might|may|seems|fits)\b)\w|I[ '](?!is\b)\w)[A-Z](?!['-]\w)\b"
)
_LISTED = re.compile(r"^(?:- |Option )?\(?([A-Z])(?:[.):]|$)", re.MULTILINE)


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


def extract_choice(reply: str, options: Mapping[str, str], stem: str = "") -> str | None:
    """The letter of the option that `reply` picks, or None if the rules cannot be sure."""
    bare = reply.strip()
    if (letter := bare.strip(_WRAPPING)) in options:
        return letter
    if copied := _copied(bare, options):
        return copied
    text, options = plain_answer(bare), {letter: plain(option) for letter, option in options.items()}
    if copied := _copied(text, options):
        return copied
    if len(bare := text.strip(_WRAPPING)) == 1 and bare.upper() in options:
        return bare.upper()
    return _Reading(text, options).choice(stem)


def _copied(text: str, options: Mapping[str, str]) -> str | None:
    """The option that the whole reply repeats, whatever letters and phrases its text holds."""
    texts = {letter: _squeezed(option) for letter, option in options.items()}
    introduced = _INTRODUCTION.match(text)
    for copy in (text, text[introduced.end() :]) if introduced else (text,):
        if (label := _OWN_LABEL.match(copy)) and _squeezed(copy[label.end() :]) == texts.get(label[1]):
            return label[1]
        squeezed = _squeezed(copy)
        named = [letter for letter, option in texts.items() if option == squeezed != ""]
        if len(named) == 1 and copy.strip(_WRAPPING) not in options:
            return named[0]
    return None


def _squeezed(text: str) -> str:
    return "".join(text.split()).rstrip(".")


class _Reading:
    def __init__(self, text: str, options: Mapping[str, str]) -> None:
        self.text = text
        self.options = {
            letter: "".join(option.split()).strip("\"'").removesuffix(".")
            for letter, option in options.items()
        }

        self.worded = " ".join(options.values())

    def choice(self, stem: str) -> str | None:
        statements = sorted(self._statements(), key=lambda statement: statement[:2]) or list(
            self._picks(stem)
        )
        if not statements or self._wavers_after(last := statements[-1]):
            return None
        return (
            last.letter if all(other.letter == last.letter for other in self._binding(statements)) else None
        )

    def _binding(self, statements: list[_Statement]) -> list[_Statement]:
        """A labelled answer outranks the reasoning before it, but not that reasoning's own conclusion."""
        last = statements[-1]
        if last.force < _Force.LABELLED:
            return statements
        binding = [other for other in statements if other.force >= last.force]
        weaker = [other for other in statements if other.force < last.force]
        if weaker:
            retraction = RETRACTION.search(self.text, weaker[-1].end)
            if retraction is None or retraction[0].lower().startswith("final"):
                binding.append(weaker[-1])
        return binding

    def _wavers_after(self, statement: _Statement) -> bool:
        """The reply goes on to take its answer back, or to bring up another option without rejecting it."""
        return RETRACTION.search(self.text, statement.end) is not None or any(
            found[0] in self.options
            and found[0] != statement.letter
            and not is_rejected(self.text, found.start())
            for found in MENTION.finditer(self.text, statement.end)
        )

    def _statements(self) -> Iterator[_Statement]:
        text = self.text
        for found in _LABEL.finditer(text):
            yield from self._stated(found.end(), _Force.FINAL if found["final"] else _Force.LABELLED)
        for found in _LEAD_IN.finditer(text):
            for statement in self._stated(found.end(), _Force.WORDED):
                if not is_supposed(text, found.start(), statement.end):
                    yield statement
        for found in _AS_SUBJECT.finditer(text):
            if found["letter"] in self.options and not is_supposed(text, *found.span()):
                named = set(MENTION.findall(text, max(0, found.start() - 8), found.end("letter")))
                yield _Statement(found.end(), _Force.WORDED, found["letter"] if len(named) == 1 else None)
        yield from self._placed()

    def _picks(self, stem: str) -> Iterator[_Statement]:
        """A letter that the question itself uses, as for a point or a person, may be meant as that name."""
        for position in picked(self.text, self.options):
            letter = self.text[position]
            if letter not in MENTION.findall(f"{stem} {self.worded}"):
                stated = next(self._stated(position, _Force.WORDED, by_text=False), None)
                yield stated or _Statement(position + 1, _Force.WORDED, letter)

    def _placed(self) -> Iterator[_Statement]:
        """A letter that opens the reply or is its last line, unless it is an item in a list of options."""
        text = self.text
        listed = set(_LISTED.findall(text)) & self.options.keys()
        for opening in self._stated(0, _Force.PLACED):
            alone = len(text.partition("\n")[0].strip(_WRAPPING)) == 1
            if alone or len(listed) <= 1:
                yield opening
        if line := text.rfind("\n") + 1:
            for closing in self._stated(line, _Force.PLACED, by_text=False):
                if (
                    not text[closing.end :].strip(_WRAPPING)
                    and listed <= {closing.letter}
                    and not is_supposed(text, line - 1, line - 1)
                    and not (text[line - 2] == ":" and is_rejected(text, line - 2))
                ):
                    yield closing

    def _stated(self, position: int, force: _Force, *, by_text: bool = True) -> Iterator[_Statement]:
        """Any statement at `position`: a letter, or else an option's text as the last words."""
        found = _LETTER.match(self.text, position)
        lettered = self._lettered(found, force) if found else None
        if lettered and lettered.letter:
            yield lettered
            return
        if by_text:
            ahead = self.text[position : position + 8]
            start = position + len(ahead) - len(ahead.lstrip(" \n:\"'{"))
            named, end = self._written_out(start)
            is_label = lettered is not None and end - start <= len("(A)")
            if named and not is_label and len(self.text) - end < 4 and not self.text[end:].strip(_WRAPPING):
                yield _Statement(end, force, named.pop() if len(named) == 1 else None)
                return
        if lettered:
            yield lettered

    def _lettered(self, found: re.Match[str], force: _Force) -> _Statement | None:
        """None if the letter is just a word, or part of one."""
        text, (start, end) = self.text, found.span("letter")
        letter = found["letter"].upper()
        separator = _SEPARATOR.match(text, end)
        described, text_end = self._written_out(separator.end() if separator else end)
        set_off = _ENDING.match(text, end) is not None
        if described and _ENDING.match(text, text_end):
            # "A dog" may just be a dog, unless that is option A's own text.
            set_off = set_off or letter in described or text[end : end + 2] in (' "', " (")
        if letter in described and set_off:
            end, named = text_end, {letter}
        elif not set_off:
            return _Statement(end, force, None) if _SECOND_LETTER.match(text, end) else None
        elif found["letter"].islower() and not _SMALL_LETTER_ENDING.match(text, end):
            return None
        else:
            # "B. Red" where red is C, or "E. coli" where that is option A's text.
            spelt, spelt_end = self._written_out(start)
            named = {letter} | described | (spelt if spelt_end > end + 1 else set())
        if (second := _SECOND_LETTER.match(text, end)) and second[1].upper() in self.options:
            named.add(second[1].upper())
        doubtful = len(named) > 1 or letter not in self.options or _CALLED_WRONG.match(text, end)
        return _Statement(end, force, None if doubtful else letter)

    def _written_out(self, position: int) -> tuple[set[str], int]:
        """The options with the longest text that stands at `position`, and where it ends."""
        ends = {letter: self._end_of(option, position) for letter, option in self.options.items()}
        end = max(ends.values(), default=position)
        return {letter for letter in ends if ends[letter] == end > position}, end

    def _end_of(self, option: str, start: int) -> int:
        """Where `option` ends if it stands at `start`, whatever its spaces and case; otherwise `start`."""
        text, at = self.text, start
        for character in option:
            at += text.startswith(" ", at)
            if text[at : at + 1].lower() != character.lower():
                return start
            at += 1
        return start if re.match(r"\w|[.,]\d", text[at : at + 2]) else at
