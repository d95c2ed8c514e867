"""Per-question results as a file. JSON Lines and Parquet are exact; the spreadsheet formats are safe."""

import csv
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from asynceval.core.errors import UsageError
from asynceval.core.results import RunResults
from asynceval.core.text import printable
from asynceval.report.rows import COLUMNS, Row, iter_rows, tag_columns

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|\t")
_PARQUET_GROUP_ROWS = 5_000
_EXCEL_ROWS = 1_048_575
_EXCEL_CELL_CHARACTERS = 32_767
_CUT = " [cut to fit the cell]"
_RUN_FILES = ("run.json", "experiment.json", "journal.jsonl", "questions.jsonl")


def export_results(run: RunResults, path: Path | str) -> None:
    """Write the format that the suffix names."""
    path = Path(path)
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise UsageError(
            f"Cannot tell a format from '{path.name}'. End the name with one of: {', '.join(_WRITERS)}."
        )
    if write is _write_xlsx and len(run.results) > _EXCEL_ROWS:
        raise UsageError(f"A worksheet holds {_EXCEL_ROWS:,} rows, fewer than this run has. Use .parquet.")
    columns = COLUMNS | dict.fromkeys(tag_columns(run).values(), str)
    write_file(path, lambda draft: write(draft, columns, iter_rows(run)))


def write_file(path: Path, write: Callable[[Path], object]) -> None:
    """`write` fills a draft, so an older file stays as it was if writing fails."""
    if path.name.lower() in _RUN_FILES and any((path.parent / name).exists() for name in _RUN_FILES[:2]):
        raise UsageError(f"{path} is part of a run folder and would be overwritten. Choose another name.")
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror or error}. Close it if it is open, or choose another path."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_jsonl(path: Path, columns: dict[str, Any], rows: Iterator[Row]) -> None:
    with path.open("wb") as file:
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)


def _write_parquet(path: Path, columns: dict[str, Any], rows: Iterator[Row]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Stated, not inferred, so that a column of nulls has the same type in every run's file.
    types = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        dict[str, str]: pa.map_(pa.string(), pa.string()),
        list[str]: pa.list_(pa.string()),
        list[list[float]]: pa.list_(pa.list_(pa.float64())),
    }
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(rows, _PARQUET_GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, schema=schema))


def _flat(value: Any) -> Any:
    """A value that one cell can hold."""
    if isinstance(value, dict | list):
        value = orjson.dumps(value).decode()
    return printable(value) if isinstance(value, str) else value


def csv_cell(value: Any) -> Any:
    value = _flat(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _write_csv(path: Path, columns: dict[str, Any], rows: Iterator[Row]) -> None:
    # Without the byte-order mark, Excel reads the file in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(csv_cell, columns))
        writer.writerows([csv_cell(row[name]) for name in columns] for row in rows)


def _write_xlsx(path: Path, columns: dict[str, Any], rows: Iterator[Row]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        value = _flat(value)
        if not isinstance(value, str):
            return value
        if len(value) > _EXCEL_CELL_CHARACTERS:
            value = value[: _EXCEL_CELL_CHARACTERS - len(_CUT)] + _CUT
        made = WriteOnlyCell(sheet, re.sub("[\ufffe\uffff]", "\ufffd", value))  # XML cannot hold these two.
        made.data_type = "s"  # openpyxl would take "=..." for a formula.
        return made

    with path.open("wb") as file:
        book = Workbook(write_only=True)
        sheet = book.create_sheet("results")
        sheet.freeze_panes = "B2"
        sheet.append([cell(name) for name in columns])
        for row in rows:
            sheet.append([cell(row[name]) for name in columns])
        book.save(file)


_WRITERS: dict[str, Callable[[Path, dict[str, Any], Iterator[Row]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
}
