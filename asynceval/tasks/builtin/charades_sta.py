"""The authors of Charades-STA write a row as `VIDEO START END##SENTENCE`."""

import re
from collections.abc import Iterator
from pathlib import Path

from asynceval.tasks.declared import Declared
from asynceval.tasks.tables import Columns, Problems, Row
from asynceval.tasks.tables.row import Origin
from asynceval.tasks.text_files import read_text

_LINE = re.compile(r"\s*(\S+)\s+(\S+)\s+(\S+?)\s*##(.*)")


class CharadesSTA(Declared):
    def rows(self, path: Path, columns: Columns, problems: Problems) -> Iterator[Row]:
        if path.suffix.lower() != ".txt":
            yield from super().rows(path, columns, problems)
            return
        origin, text = Origin(path, {}, problems), read_text(path, notes=problems.notes)
        lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        for position, (number, line) in enumerate(lines):
            if found := _LINE.fullmatch(line):
                cells = {"video": f"{found[1]}.mp4", "timestamp": [found[2], found[3]], "caption": found[4]}
                yield Row(origin, number, dict(cells), position=position)
            else:
                problems.add(path, number, None, "is not written as VIDEO START END##SENTENCE.")
