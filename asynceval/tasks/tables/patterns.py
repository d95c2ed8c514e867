"""Cells made from a row's other cells: `video_id`, `metadata.subject` or `videos/{kind}/{key}.mp4`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from asynceval.core.errors import did_you_mean
from asynceval.tasks.tables.header import column_name
from asynceval.tasks.tables.row import Origin, Row
from asynceval.tasks.tables.values import as_name, shown

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_column_name = lru_cache(1024)(column_name)


def is_pattern(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


@lru_cache(256)
def names_in(pattern: str) -> list[str]:
    return _PLACEHOLDER.findall(pattern) or [pattern]


def columns_in(pattern: str) -> list[str]:
    return [column_name(name.partition(".")[0]) for name in names_in(pattern)]


def find_cell(row: Row, name: str) -> object:
    """A column as the file spells it, a part of one, or a fact about the row's place. Raises KeyError."""
    wanted = _column_name(name)
    for ours, written in row.origin.headings.items():
        if _column_name(written) == wanted:
            return row.cells[ours]
    if wanted in row.cells:
        return row.cells[wanted]
    outer, dot, inner = name.rpartition(".")
    if dot and isinstance(parts := find_cell(row, outer), dict):
        return parts[inner]
    path = row.origin.path
    facts: dict[str, object] = {"file": path.stem, "folder": path.parent.name, "row": row.position}
    return (facts | {f"key{depth}": key for depth, key in enumerate(row.keys, 1)})[name]


def filled(row: Row, pattern: str) -> object:
    """None if a cell that it needs is blank. Raises KeyError, and ValueError for a damaged cell."""
    if not is_pattern(pattern):
        return find_cell(row, pattern)
    texts = {name: as_name(find_cell(row, name)) for name in names_in(pattern)}
    return _PLACEHOLDER.sub(lambda found: texts[found[1]], pattern) if all(texts.values()) else None


class Derived:
    """Gives rows more columns, each from the first of its patterns that the row can fill."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], required: Collection[str] = ()) -> None:
        self.patterns = dict(patterns)
        self._required = required
        self._met: set[str] = set()
        self._headings: set[str] = set()
        self._origins: dict[tuple[int, tuple[str, ...]], tuple[Origin, Origin]] = {}

    def add_to(self, row: Row) -> Row:
        if not self.patterns:
            return row
        cells, used, faults = dict(row.cells), {}, {}
        for column, patterns in self.patterns.items():
            cells.pop(column, None)
            for pattern in patterns:
                try:
                    cells[column] = filled(row, pattern)
                except KeyError:
                    continue
                except ValueError as error:
                    faults[column] = str(error)
                used[column] = pattern
                break
        made = replace(row, origin=self._origin(row.origin, used), cells=cells)
        for column, cause in faults.items():
            made.fail(column, cause)
        for column in self._required:
            if column in self.patterns and column not in used:
                made.fail(column, self.lacking(column))
        return made

    @property
    def unmet(self) -> list[str]:
        """The columns that no row could fill."""
        return [column for column in self.patterns if column not in self._met]

    def lacking(self, column: str) -> str:
        known = {column_name(heading) for heading in self._headings}
        pattern = self.patterns[column][0]
        name = next((name for name in columns_in(pattern) if name not in known), pattern)
        among = ", ".join(map(shown, sorted(self._headings)[:30]))
        return f"needs the column {shown(name)}, which is not among {among}.{did_you_mean(name, known)}"

    def _origin(self, origin: Origin, used: Mapping[str, str]) -> Origin:
        """So that a problem names the user's column, and not ours."""
        key = id(origin), (*used, *used.values())
        if key not in self._origins:
            self._met.update(used)
            self._headings.update(origin.headings.values())
            self._origins[key] = origin, replace(origin, headings={**origin.headings, **used})
        return self._origins[key][1]
