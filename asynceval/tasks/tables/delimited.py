"""CSV and TSV, with whichever separator makes the header appear."""

import csv
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.tasks.tables.header import Cells, Columns
from asynceval.tasks.text_files import MAX_FILE_BYTES


def find_separator(path: Path, encoding: str, columns: Columns) -> str:
    def likeness(separator: str) -> tuple[int, bool]:
        with closing(_parse(path, encoding, separator, strict=False)) as grid:
            return columns.likeness(columns.find_header(grid)[1])

    return max(",;\t|", key=likeness)


def delimited_grid(path: Path, encoding: str, separator: str) -> Generator[tuple[int, Cells]]:
    if separator == "\t":
        # Spreadsheets quote the cells of a TSV file, while most programs write quotes as they are.
        with suppress(UsageError):
            sum(1 for _ in _parse(path, encoding, separator))
            return _parse(path, encoding, separator)
        return _parse(path, encoding, separator, quoted=False)
    return _parse(path, encoding, separator)


def _parse(
    path: Path, encoding: str, separator: str, *, strict: bool = True, quoted: bool = True
) -> Generator[tuple[int, Cells]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    number = 0
    with path.open(encoding=encoding) as file:
        reader = csv.reader(
            file,
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        try:
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except csv.Error as error:
            raise UsageError(
                f"{path}, row {number + 1}: a quoted cell does not end properly ({error}). "
                'Close the quote, and write a quote inside a cell as "".'
            ) from error
