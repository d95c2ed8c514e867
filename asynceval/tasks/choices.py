"""Finding and lettering the options of a multiple-choice question, and the right one among them."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from string import ascii_uppercase

from asynceval.tasks.tables import Row
from asynceval.tasks.tables.values import as_text, plain, shown

LETTERS = ascii_uppercase[: ascii_uppercase.index("X")]
"""X is the judge's word for no choice."""

LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s+(\S.*)", re.DOTALL)
_OPTION_COLUMN = re.compile(r"(?:options?|choices?|opt)_?([a-w]|\d\d?)")
_OPTION_LINE = re.compile(r"^[ \t]*\(?([A-W])[.):][ \t]*", re.MULTILINE)
OPTION_IN_LINE = re.compile(r"(?<!\S)\(?([A-W])[.)] +")
_OPTIONS_HEADING = re.compile(r"(?<=[\n?.] |.\n)(?:options|choices):\Z", re.IGNORECASE)


def lettered(row: Row, column: str, texts: Sequence[str]) -> dict[str, str]:
    """An empty text leaves its letter out, so that the others keep theirs."""
    options = {LETTERS[place]: text for place, text in enumerate(texts[: len(LETTERS)]) if text}
    if len(texts) > len(LETTERS) and any(texts[len(LETTERS) :]):
        row.fail(column, f"has {len(texts)} options, and the most is {len(LETTERS)}.")
    elif len(options) < 2:
        row.fail(column, 'needs two options or more. Write them as ["red", "blue"] or red | blue.')
    return options


def without_letters(texts: list[str]) -> list[str]:
    """Drops `A. `, `B. ` and so on, if every option starts with its own letter."""
    if texts and texts[0] and not LETTERED.match(texts[0]):
        return texts
    bare = []
    for letter, text in zip(ascii_uppercase, texts, strict=False):
        found = LETTERED.fullmatch(text)
        if text and not (found and found[1].upper() == letter):
            return texts
        bare.append(found[2] if found else "")
    return bare


def gold_letter(row: Row, column: str, options: Mapping[str, str]) -> str:
    letter = plain(row.text(column)).strip("().").upper()
    if len(options) > 1 and letter not in options:
        row.fail(column, f"{shown(letter)} is not one of the options' letters ({', '.join(options)}).")
    return letter


def gold_at_index(row: Row, column: str, options: Mapping[str, str], first: int = 0) -> str:
    index = row.whole_number(column)
    letter = LETTERS[index - first] if 0 <= index - first < len(LETTERS) else ""
    if len(options) > 1 and letter not in options:
        row.fail(column, f"there is no option {index}, counting from {first}.")
    return letter


def published_gold(row: Row, column: str, options: Mapping[str, str]) -> str:
    """The letter of a gold text, as the scorers of MVBench and MLVU find it, whatever is wrong with it."""
    letters = letters_with_text(answer := row.text(column), options)
    if len(letters) > 1:
        row.flaw(column, "is the text of two options, and only the last counts as right.")
    elif answer and not letters:
        row.flaw(column, "is none of the options, so every reply is wrong.")
    return letters[-1] if letters else f"({answer})"


def letters_with_text(answer: str, options: Mapping[str, str]) -> list[str]:
    """Exact matches or, failing those, matches apart from how they were typed."""
    if (loose := plain(answer)) not in map(plain, options.values()):
        return []
    exact = [letter for letter, text in options.items() if text == answer]
    return exact or [letter for letter, text in options.items() if plain(text) == loose]


def packed_options(text: str, marker: re.Pattern[str] = _OPTION_LINE) -> tuple[str, dict[str, str]] | None:
    """The stem, and the options that end the text: from the last A on, with their letters in order."""
    marks = list(marker.finditer(text))
    starts = [index for index, mark in enumerate(marks) if mark[1] == "A"]
    marks = marks[starts[-1] :] if starts else []
    letters = [mark[1] for mark in marks]
    if len(marks) < 2 or letters != sorted(set(letters)) or not (stem := text[: marks[0].start()].strip()):
        return None
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    options = {mark[1]: text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True)}
    return _OPTIONS_HEADING.sub("", stem).strip(), options


def option_columns(names: tuple[str, ...]) -> list[str]:
    """`option_a`, `choice1` and the like, or plain `A`, `B`, ..., in the options' order."""
    keyed = {found[1].zfill(2): name for name in names if (found := _OPTION_COLUMN.fullmatch(name))}
    if len(keyed) > 1:
        if not all(key[1].isalpha() for key in keyed):
            return [keyed[key] for key in sorted(keyed)]
        # A JSON row can leave an option out, and the later ones must keep their letters.
        return [keyed.get(f"0{letter}", "") for letter in LETTERS.lower() if f"0{letter}" <= max(keyed)]
    for series in (LETTERS.lower(), [f"a{number}" for number in range(len(LETTERS))]):
        if len(present := list(takewhile(names.__contains__, series))) > 1:
            return present
    return []


def by_letter(options: Mapping[str, object]) -> list[str]:
    texts = {key.strip().upper(): as_text(text) for key, text in options.items()}
    if not set(texts) <= set(LETTERS):
        raise ValueError(f"must be a list, or an object whose keys are letters from A to {LETTERS[-1]}.")
    return [texts.get(letter, "") for letter in LETTERS]
