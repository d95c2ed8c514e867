"""One row of a table. A cell that cannot be read is recorded as a problem, and reading goes on."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from asynceval.tasks.tables.problems import Problems
from asynceval.tasks.tables.values import PLACEHOLDERS, as_list, as_name, as_seconds, as_text, plain, shown

T = TypeVar("T")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([. ]\d{3})+(\.0)?")


@dataclass(frozen=True, slots=True)
class Origin:
    path: Path
    headings: Mapping[str, str]
    """Each column as the file spells it."""
    problems: Problems
    decimal_comma: bool = False
    marks: dict[str, str] = field(default_factory=dict)
    """The latest time written with a comma, and with a point that could mark thousands."""


@dataclass(slots=True)
class Row:
    origin: Origin
    number: int
    cells: dict[str, object]
    failed: tuple[str, ...] = ()
    """The columns at fault. A row with any must not become a question."""
    position: int = 0
    """Among the file's rows, from 0."""
    keys: tuple[str, ...] = ()
    """In JSON, those of the objects around it, from the outermost."""
    keyed: bool = False
    """It stands alone under its last key."""

    def fail(self, column: str, cause: str) -> None:
        if column not in self.failed:
            self.failed += (column,)
            origin = self.origin
            origin.problems.add(origin.path, self.number, origin.headings.get(column, column), cause)

    def flaw(self, column: str, cause: str) -> None:
        """A defect of a published release that its authors' scorer lives with: named, and no problem."""
        origin = self.origin
        origin.problems.flaw(origin.path, self.number, origin.headings.get(column, column), cause)

    def read(self, column: str, parse: Callable[[object], T], fallback: T) -> T:
        try:
            return parse(self.cells.get(column))
        except ValueError as error:
            self.fail(column, str(error))
            return fallback

    def optional(self, column: str) -> str:
        return self.read(column, as_text, "")

    def text(self, column: str) -> str:
        return self.read(column, as_text, "") or self._empty(column)

    def name(self, column: str) -> str:
        return self.read(column, as_name, "") or self._empty(column)

    def optional_name(self, column: str) -> str:
        name = self.read(column, as_name, "")
        return "" if name.lower() in PLACEHOLDERS else name

    def whole_number(self, column: str) -> int:
        text = plain(self.name(column)).replace(",", ".")
        if _THOUSANDS.fullmatch(text):
            text = re.sub(r"\D(?=\d{3})", "", text)
        whole, _, fraction = text.partition(".")
        if whole.isdecimal() and len(whole) < 20 and not fraction.strip("0"):
            return int(whole)
        self.fail(column, f"{shown(self.cells.get(column))} is not a whole number from 0 up.")
        return 0

    def seconds(self, column: str) -> float | None:
        if (written := self.cells.get(column)) is None or written == "":
            return None
        if self.origin.decimal_comma and isinstance(written, str):
            self._check_marks(column, written.strip())
        return self.read(column, lambda cell: as_seconds(cell, decimal_comma=self.origin.decimal_comma), None)

    def window(self, start_column: str, end_column: str) -> tuple[float | None, float | None]:
        start, end = self.seconds(start_column), self.seconds(end_column)
        if end is not None and end <= (start or 0):
            self.fail(end_column, f"the window ends at {end:g} s, which is not after its start.")
        return start, end

    def items(self, column: str, separator: str | None = None) -> list[str]:
        try:
            return list(map(as_text, as_list(self.cells.get(column), separator)))
        except ValueError as error:
            self.fail(column, str(error))
            return []

    def label(self, column: str) -> str:
        return self.origin.problems.one_spelling(column, self.optional(column))

    def tags(self, *columns: str) -> dict[str, str]:
        return {column: text for column in columns if (text := self.label(column))}

    def claim(self, column: str, name: str, seen: dict[str, int]) -> str:
        """Records `name` in `seen`; it is a problem if an earlier row has it."""
        if name and name in seen:
            self.fail(column, f"{shown(name)} is also the id of row {seen[name]}. Give each row its own.")
        seen.setdefault(name, self.number)
        return name

    def _check_marks(self, column: str, text: str) -> None:
        """Beside decimal commas, `1.200` is as likely twelve hundred."""
        examples = self.origin.marks
        if "," in text or re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
            examples["," if "," in text else "."] = text
            if len(examples) > 1:
                self.fail(
                    column,
                    f"the times {shown(examples[','])} and {shown(examples['.'])} leave open whether a point "
                    "marks thousands. Write times with one kind of mark.",
                )

    def _empty(self, column: str) -> str:
        self.fail(column, "is empty. Fill it in, or delete the row.")
        return ""
