"""A few of MLVU's golds are a blank option, and its authors ask those rows like any other."""

from collections.abc import Iterator
from pathlib import Path

from asynceval.tasks.declared import Declared
from asynceval.tasks.tables import Columns, Problems, Row

BLANK = "(blank)"


class MLVU(Declared):
    def rows(self, path: Path, columns: Columns, problems: Problems) -> Iterator[Row]:
        for row in super().rows(path, columns, problems):
            if not row.optional("answer") and "" in (texts := row.items("candidates")):
                row.flaw("answer", f"is an option with no text, which is shown as {BLANK}.")
                row.cells["question"] = row.optional("question") or BLANK
                row.cells |= {"answer": BLANK, "candidates": [text or BLANK for text in texts]}
            yield row
