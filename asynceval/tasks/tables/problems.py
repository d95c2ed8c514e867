"""Collects what is wrong with question files, so that the user can mend it all in one go."""

from collections.abc import Iterator
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.text import counted, printable
from asynceval.tasks.tables.values import plain, shown

MAX_LINES = 100
MAX_ROWS_NAMED = 20
MAX_LABELS = 1000

Fault = tuple[Path, str | None, str]
"""The file, the column and the cause."""
RowsByFault = dict[Fault, list[int]]


class Problems:
    def __init__(self) -> None:
        self.count = 0
        self.bad_rows: set[tuple[Path, int]] = set()
        self.notes: list[str] = []
        """What was assumed in reading: not an error, but the user should see it."""
        self._rows: RowsByFault = {}
        self._flaws: RowsByFault = {}
        self._labels: dict[str, dict[str, str]] = {}
        self._merged: set[str] = set()

    def one_spelling(self, column: str, label: str) -> str:
        """`Count` and `count.` are one category, under the spelling that came first."""
        labels = self._labels.setdefault(column, {})
        if not label or len(labels) > MAX_LABELS:
            return label
        first = labels.setdefault(plain(label), label)
        if first != label and column not in self._merged:
            self._merged.add(column)
            self.notes.append(f"In the column '{column}', {shown(label)} is counted as {shown(first)}.")
        return first

    def add(self, path: Path, row: int, column: str | None, cause: str) -> None:
        self.count += 1
        self.bad_rows.add((path, row))
        _file(self._rows, (path, column, cause), row)

    def flaw(self, path: Path, row: int, column: str, cause: str) -> None:
        _file(self._flaws, (path, column, cause), row)

    def check(self, usable: int = 0, allowance: float = 0) -> None:
        """Raises one UsageError that lists them, unless there are at most `allowance` for each usable row."""
        if self.count and not (usable and self.count <= allowance * usable):
            way_out = "\nTo go on without these rows, add --task-option skip_bad_rows=true." * bool(usable)
            raise UsageError(self.report() + way_out)
        if self.count:
            self.notes.append(self.report(f"Rows are left out for {counted(self.count, 'problem')}:"))
        if self._flaws:
            heading = "The release has defective rows, which are scored as its authors score them:"
            self.notes.append(printable("\n".join([heading, *_lines(self._flaws)])))

    def report(self, heading: str = "") -> str:
        if not self.count:
            return ""
        lines = [heading or f"{counted(self.count, 'problem')} in the data:", *_lines(self._rows)]
        if unlisted := self.count - sum(map(len, self._rows.values())):
            lines.append(f"  ... and {unlisted:,} more.")
        return printable("\n".join(lines))


def _file(rows: RowsByFault, fault: Fault, row: int) -> None:
    if fault in rows or len(rows) < MAX_LINES:
        rows.setdefault(fault, []).append(row)


def _lines(faults: RowsByFault) -> Iterator[str]:
    for (path, column, cause), rows in faults.items():
        place = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:MAX_ROWS_NAMED]))}"
        if len(rows) > MAX_ROWS_NAMED:
            place += f" and {len(rows) - MAX_ROWS_NAMED:,} more"
        if column:
            place += f", column {shown(column)}"
        yield f"  {path}, {place}: {cause}"
