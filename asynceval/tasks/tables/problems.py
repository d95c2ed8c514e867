"""Collects what is wrong with question files, so that the user can mend it all in one go."""

from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.text import counted, printable
from asynceval.tasks.tables.values import plain, shown

MAX_LINES = 100
MAX_ROWS_NAMED = 20
MAX_LABELS = 1000


class Problems:
    def __init__(self) -> None:
        self.count = 0
        self.notes: list[str] = []
        """What was assumed in reading: not an error, but the user should see it."""
        self._rows: dict[tuple[Path, str | None, str], list[int]] = {}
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
        key = (path, column, cause)
        if key in self._rows or len(self._rows) < MAX_LINES:
            self._rows.setdefault(key, []).append(row)

    def check(self) -> None:
        """Raises one UsageError that lists them, if there are any."""
        if self.count:
            raise UsageError(self.report())

    def report(self) -> str:
        if not self.count:
            return ""
        lines = [f"{counted(self.count, 'problem')} in the data:"]
        for (path, column, cause), rows in self._rows.items():
            place = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:MAX_ROWS_NAMED]))}"
            if len(rows) > MAX_ROWS_NAMED:
                place += f" and {len(rows) - MAX_ROWS_NAMED:,} more"
            if column:
                place += f", column {shown(column)}"
            lines.append(f"  {path}, {place}: {cause}")
        if unlisted := self.count - sum(map(len, self._rows.values())):
            lines.append(f"  ... and {unlisted:,} more.")
        return printable("\n".join(lines))
