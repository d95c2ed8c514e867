"""Collects what is wrong with question files, so that the user can mend it all in one go."""

from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.text import counted, printable

MAX_LINES = 100
MAX_ROWS_NAMED = 20


def shown(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Problems:
    def __init__(self) -> None:
        self.count = 0
        self.notes: list[str] = []
        """What was assumed in reading: not an error, but the user should see it."""
        self._rows: dict[tuple[Path, str | None, str], list[int]] = {}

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
