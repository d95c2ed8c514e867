"""Lettering the options of a multiple-choice question."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from asynceval.tasks.tables import Row
from asynceval.tasks.tables.values import plain, shown

LETTERS = ascii_uppercase[: ascii_uppercase.index("X")]
"""X is the judge's word for no choice."""

LETTERED = re.compile(r"\(?([A-Za-z])[.):]\s+(\S.*)", re.DOTALL)


def lettered(row: Row, column: str, texts: Sequence[str]) -> dict[str, str]:
    """An empty text leaves its letter out, so that the others keep theirs."""
    options = {letter: text for letter, text in zip(LETTERS, texts, strict=False) if text}
    if any(texts[len(LETTERS) :]):
        row.fail(column, f"has {len(texts)} options, and the most is {len(LETTERS)}.")
    elif len(options) < 2:
        row.fail(column, 'needs two options or more. Write them as ["red", "blue"] or red | blue.')
    return options


def without_letters(texts: list[str]) -> list[str]:
    """Drops `A. `, `B. ` and so on, if every option starts with its own letter."""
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


def letters_with_text(answer: str, options: Mapping[str, str]) -> list[str]:
    """Exact matches or, failing those, matches apart from how they were typed."""
    exact = [letter for letter, text in options.items() if text == answer]
    loose = plain(answer)
    return exact or [letter for letter, text in options.items() if plain(text) == loose]
