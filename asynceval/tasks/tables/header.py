"""Matching the names in a header to the columns that a task knows."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from asynceval.core.errors import did_you_mean
from asynceval.tasks.tables.values import shown

Cells = Sequence[object]
Grid = Iterator[tuple[int, Cells]]
"""Rows with their numbers, as the user's editor counts them."""

MAX_ROWS_ABOVE_HEADER = 50
_DECORATION = re.compile(r"\s*[(\[](s|secs?|seconds|(h+:)?m+:ss|optional|required)[)\]]\s*$")


def column_name(written: object) -> str:
    """`Question ID ` and `question-id` both become `question_id`."""
    text = "" if written is None else unicodedata.normalize("NFKC", str(written)).casefold()
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in _DECORATION.sub("", text))
    name = "_".join(words.split())
    return "" if re.fullmatch(r"unnamed_\d+|index_level_\d+", name) else name  # What pandas calls its index.


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    optional: Sequence[str] = ()
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other names for a column, which count only when it is absent under its own."""
    chosen: Mapping[str, str] = field(default_factory=dict)
    """The user's mapping, from our name to the file's."""
    fix: str = "Rename the column."
    """How to supply a missing column; `{column}` stands for it."""
    ways_out: Mapping[str, str] = field(default_factory=dict)
    """By column, a sentence on how to do without it."""

    def names(self, header: Iterable[object]) -> list[str]:
        """Our name for each cell of a header; empty for a column that has none."""
        written = [column_name(cell) for cell in header]
        mapped = {column_name(theirs): ours for ours, theirs in self.chosen.items()}
        names = [mapped.get(name, f"{name}_column" if name in self.chosen else name) for name in written]
        known = [*self.required, *self.optional]
        for column in known:
            if column in names or column in self.chosen:
                continue
            spellings = {name.replace("_", "") for name in (column, *self.aliases.get(column, ()))}
            names = [column if n not in known and n.replace("_", "") in spellings else n for n in names]
        return names

    def missing(self, names: Sequence[str]) -> list[str]:
        return [column for column in self.required if column not in names]

    def faults(self, header: Cells) -> list[str]:
        names = self.names(header)
        written = [str(cell).strip() for cell, name in zip(header, names, strict=True) if name]
        faults = []
        for column in self.missing(names):
            sought = self.chosen.get(column, column)
            hint = did_you_mean(sought, [name for name in names if name not in self.required])
            among = f" among {', '.join(map(shown, written[:30]))}" if written else ""
            fix = self.fix.format(column=column) + self.ways_out.get(column, "")
            faults.append(f"there is no column '{sought}'{among}.{hint} {fix}")
        rivals: dict[str, list[str]] = {}
        for name, cell in zip(filter(None, names), written, strict=True):
            rivals.setdefault(name, []).append(shown(cell))
        for name, cells in rivals.items():
            if len(cells) > 1:
                fix = self.fix.format(column=name) if name in self.aliases else "Rename one."
                faults.append(f"the columns {' and '.join(cells)} could each be '{name}'. {fix}")
        return faults

    def find_header(self, grid: Grid) -> tuple[int, Cells]:
        """Reads up to the header, past any title. Failing that, gives the row most like one."""
        best: tuple[int, Cells] = (1, ())
        for number, cells in islice(grid, MAX_ROWS_ABOVE_HEADER + 1):
            if not self.missing(self.names(cells)):
                return number, cells
            if self.likeness(cells) > self.likeness(best[1]):
                best = number, cells
        return best

    def likeness(self, cells: Cells) -> tuple[int, bool]:
        names = self.names(cells)
        return -len(self.missing(names)), sum(map(bool, names)) > 1
