"""The one seeded order that every sample, budget stop and precision stop is a prefix of."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.question import Question
from asynceval.core.text import counted, printable

Unit = list[Question]
_MOST_LISTED = 20
_MOST_SEARCHED = 10_000


def sample_order(questions: Sequence[Question], strata: Sequence[str], seed: int) -> list[Unit]:
    """All units, each stratum shuffled and spread evenly along the order, so every prefix is stratified."""
    _check_columns(questions, strata, "stratify")
    units: dict[str, Unit] = defaultdict(list)
    for question in sorted(questions, key=attrgetter("id")):
        units[question.unit].append(question)

    members: dict[tuple[tuple[str, ...], ...], list[str]] = defaultdict(list)
    for name, unit in units.items():
        # A group whose questions differ in a column joins the groups that have the same mix.
        stratum = tuple(tuple(sorted({_cell(question, column) for question in unit})) for column in strata)
        members[stratum].append(name)

    placed: list[tuple[float, str]] = []
    for stratum, names in members.items():
        names.sort(key=lambda name: _draw(seed, name))
        # The random start gives a stratum too small for a sample its fair chance of being in it.
        start = _draw(seed, "\0".join(["stratum", *(value for values in stratum for value in values)]))
        placed.extend(((rank + start) / len(names), name) for rank, name in enumerate(names))
    return [units[name] for name in map(itemgetter(1), sorted(placed))]


def first_questions(units: Sequence[Unit], n: int | None) -> list[Unit]:
    """The shortest prefix with at least `n` questions; all of them if there are fewer, or `n` is None."""
    taken = 0
    for index, unit in enumerate(units):
        if n is not None and taken >= n:
            return list(units[:index])
        taken += len(unit)
    return list(units)


def filter_questions(
    questions: Sequence[Question], where: Mapping[str, Collection[str]], ids: Collection[str]
) -> list[Question]:
    """Those with one of the given values in every column and, if ids are given, one of the ids."""
    _check_columns(questions, where, "where")
    kept = list(questions)
    for column, values in where.items():
        wanted = _resolve(values, {_cell(question, column) for question in questions}, column)
        kept = [question for question in kept if _cell(question, column) in wanted]
    if ids:
        wanted = _resolve(ids, {question.id for question in questions}, "id")
        kept = [question for question in kept if question.id in wanted]
    if questions and not kept:
        raise UsageError(
            "No question passes all the filters together. Drop or widen one of --where and --ids."
        )
    return kept


def _draw(seed: int, name: str) -> float:
    """A number in [0, 1) that depends on nothing else: not the row, the platform or Python's version."""
    hashed = hashlib.sha256(f"{seed}:{name}".encode(errors="surrogatepass")).digest()
    return (int.from_bytes(hashed[:8]) >> 11) / 2**53


def _cell(question: Question, column: str) -> str:
    value = question.tag(column)
    if value is None and column in ("id", "group"):
        value = getattr(question, column)
    return value or ""


def _check_columns(questions: Sequence[Question], columns: Iterable[str], flag: str) -> None:
    for column in columns:
        if questions and not any(_cell(question, column) for question in questions):
            known = {name for question in questions for name, value in (question.tags or {}).items() if value}
            known |= {"id", "group"} if any(question.group for question in questions) else {"id"}
            raise UsageError(f"--{flag}: the questions have no column {column!r}.{_choices(column, known)}")


def _resolve(written: Collection[str], known: set[str], column: str) -> set[str]:
    """The values that the user means. Case and outer spaces count only where they tell two values apart."""
    wanted = known.intersection(written)
    inexact = [value for value in written if value not in known]
    spellings: dict[str, list[str]] = defaultdict(list)
    for value in known if inexact else ():
        spellings[value.strip().casefold()].append(value)
    missing = []
    for value in inexact:
        if matches := spellings.get(value.strip().casefold()):
            wanted.update(matches)
        else:
            missing.append(value)
    if missing:
        raise UsageError(
            f"No question has the {column} {_listed(missing)}.{_choices(missing[0], known - {''})}"
        )
    return wanted


def _choices(word: str, known: Collection[str]) -> str:
    hint = printable(did_you_mean(word, known)) if len(known) <= _MOST_SEARCHED else ""
    return f"{hint} Choose from {_listed(sorted(known))}."


def _listed(values: Sequence[str]) -> str:
    rest = len(values) - _MOST_LISTED
    return ", ".join(map(repr, values[:_MOST_LISTED])) + (
        f" and {counted(rest, 'other')}" if rest > 0 else ""
    )
