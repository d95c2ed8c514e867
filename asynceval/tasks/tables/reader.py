"""From a file in any of the formats to rows with our column names."""

from collections.abc import Iterator
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.tasks.tables.delimited import delimited_grid, find_separator
from asynceval.tasks.tables.header import Cells, Columns, Grid
from asynceval.tasks.tables.problems import Problems
from asynceval.tasks.tables.records import Records, json_records, parquet_records
from asynceval.tasks.tables.row import Origin, Row
from asynceval.tasks.tables.values import is_blank
from asynceval.tasks.tables.workbook import workbook_grid
from asynceval.tasks.text_files import decode, readable

MAX_ROWS = 2_000_000
SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx")
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull` in its folder",
}


def read_rows(
    path: Path, columns: Columns, problems: Problems, *, encoding: str | None = None, sheet: str | None = None
) -> Iterator[Row]:
    """Streams the rows that are not blank. The caller ends with `problems.check()`."""
    before, count = problems.count, 0
    with readable(path):
        try:
            for count, row in enumerate(_rows(path, columns, problems, encoding, sheet), 1):
                if count > MAX_ROWS:
                    raise UsageError(f"{path} is over the limit of {MAX_ROWS:,} rows. Split it.")
                row.position = count - 1
                yield row
        except UsageError as error:
            raise UsageError("\n".join(filter(None, [problems.report(), str(error)]))) from error
    if not count and problems.count == before:
        raise UsageError(f"{path} holds no rows. Check that it is the right file.")


def _rows(
    path: Path, columns: Columns, problems: Problems, encoding: str | None, sheet: str | None
) -> Iterator[Row]:
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        return iter(())
    for signature, what in _UNREADABLE.items():
        if head.startswith(signature):
            raise UsageError(f"{path} is {what}.")
    if head.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _from_records(path, parquet_records(path, columns), columns, problems)
    if head.startswith(b"PK\x03\x04"):
        return _from_grid(path, workbook_grid(path, columns, sheet), columns, problems)
    encoding = decode(path.read_bytes(), path, problems.notes, encoding)[1]
    opening = head.decode(encoding, "ignore").lstrip()
    if "json" in path.suffix.lower() or opening.startswith(("{", "[{", "[\n", "[\r")):
        return _from_records(path, json_records(path, encoding, columns, problems), columns, problems)
    separator = find_separator(path, encoding, columns)
    grid = delimited_grid(path, encoding, separator)
    return _from_grid(path, grid, columns, problems, decimal_comma=separator == ";")


def _headings(names: list[str], header: Cells) -> dict[str, str]:
    return {name: str(cell).strip() for name, cell in zip(names, header, strict=True) if name}


def _from_grid(
    path: Path, grid: Grid, columns: Columns, problems: Problems, *, decimal_comma: bool = False
) -> Iterator[Row]:
    number, header = columns.find_header(grid)
    if faults := columns.faults(header):
        for fault in faults:
            problems.add(path, number, None, fault)
        return
    names = columns.names(header)
    width = max(index for index, name in enumerate(names) if name) + 1
    origin = Origin(path, _headings(names, header), problems, decimal_comma)
    for number, cells in grid:
        if all(map(is_blank, cells)) or cells == header or _is_comment(cells):
            continue
        if not all(map(is_blank, cells[width:])):
            cause = "has more cells than the header has names. Quote any cell that holds the separator."
            problems.add(path, number, None, cause)
            continue
        named = dict.fromkeys(names) | dict(zip(names, cells, strict=False))
        named.pop("", None)
        yield Row(origin, number, named)


def _is_comment(cells: Cells) -> bool:
    return str(cells[0]).startswith(("#", "```")) and all(map(is_blank, cells[1:]))


def _from_records(path: Path, records: Records, columns: Columns, problems: Problems) -> Iterator[Row]:
    shapes: dict[tuple[str, ...], tuple[list[str], list[str], Origin]] = {}
    for number, found in records:
        record = found.cells
        if not isinstance(record, dict):
            problems.add(path, number, None, 'is not an object. Write each row as {"column": value, ...}.')
            continue
        if all(map(is_blank, record.values())):
            continue
        keys = tuple(record)
        if keys not in shapes:
            names = columns.names(keys)
            shapes[keys] = names, columns.faults(keys), Origin(path, _headings(names, keys), problems)
        names, faults, origin = shapes[keys]
        for fault in faults:
            problems.add(path, number, None, fault)
        if not faults:
            named = dict(zip(names, record.values(), strict=True))
            named.pop("", None)
            yield Row(origin, number, named, keys=found.keys, keyed=found.keyed)
