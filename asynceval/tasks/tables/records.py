"""JSON, JSON Lines and Parquet, whose rows name their own columns."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from asynceval.core.errors import UsageError
from asynceval.tasks.tables.header import Columns
from asynceval.tasks.tables.problems import Problems
from asynceval.tasks.text_files import check_size

Records = Iterator[tuple[int, Any]]

_NOT_SPACE = re.compile(r"[^\s\x1a]")
_COMMENT_OR_LAST_COMMA = re.compile(
    r'("[^"\\]*(?:\\.[^"\\]*)*")|(?://|```)[^\n]*|/\*.*?\*/|,(?=\s*[\]}])', re.DOTALL
)


def json_records(path: Path, encoding: str, columns: Columns, problems: Problems) -> Records:
    """Tells the two forms apart by content, since either gets saved under the other's suffix."""
    if not _has_a_row_per_line(path, encoding):
        try:
            document = _parse(path.read_text(encoding).lstrip("\ufeff"))
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {error.lineno}: {_explained(error)}") from error
        yield from enumerate(_rows_of(path, document, columns), 1)
        return
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if text := _content(line):
                try:
                    yield number, _parse(text)
                except json.JSONDecodeError as error:
                    problems.add(path, number, None, _explained(error))


def parquet_records(path: Path) -> Records:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_size(f"{path}, unpacked,", sum(group.total_byte_size for group in groups))
            number = unpacked = 0
            for batch in file.iter_batches(batch_size=256, use_threads=False):
                unpacked += (
                    batch.nbytes
                )  # Repeated values are stored once, so the stated size can be far less.
                check_size(f"{path}, unpacked,", unpacked)
                yield from enumerate(batch.to_pylist(), number + 1)
                number += batch.num_rows
    except pyarrow.ArrowException as error:
        raise UsageError(
            f"{path} is not a readable Parquet file ({error}). Fetch or save it again."
        ) from error


def _content(line: str) -> str:
    text = line.strip().strip("\ufeff\x1a").removesuffix(",")
    return "" if text.startswith(("#", "//", "```")) else text


def _has_a_row_per_line(path: Path, encoding: str) -> bool:
    with path.open(encoding=encoding) as file:
        lines = filter(None, map(_content, file))
        first, second = next(lines, ""), next(lines, "")
    return first.startswith("{") and second.startswith("{") and not first.endswith(("[", "{"))


def _parse(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    # What people and Python write beyond the standard: comments, code fences, a last comma, NaN, raw tabs.
    plain = _COMMENT_OR_LAST_COMMA.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    decoder = json.JSONDecoder(strict=False)
    values, end = [], 0
    try:
        while (start := _NOT_SPACE.search(plain, end)) is not None:
            value, end = decoder.raw_decode(plain, start.start())
            values.append(value)
    except RecursionError:
        raise json.JSONDecodeError("Nested too deeply", text, 0) from None
    return values[0] if len(values) == 1 else values


def _explained(error: json.JSONDecodeError) -> str:
    hint = " Write a backslash in a path as \\\\ or /." if "escape" in error.msg else ""
    return f"is not valid JSON. {error.msg.removesuffix(' at')} at character {error.colno}.{hint}"


def _rows_of(path: Path, document: Any, columns: Columns) -> list[Any]:
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        if not columns.missing(columns.names(document)):
            return [document]
        lists = [v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) == 1:
            return lists[0]
        key, *others = (columns.chosen.get(name, name) for name in columns.required)
        if all(isinstance(value, dict) for value in document.values()):
            return [
                row if columns.required[0] in columns.names(row) else {key: name, **row}
                for name, row in document.items()
            ]
        if len(others) == 1 and all(isinstance(value, str | None) for value in document.values()):
            return [{key: name, others[0]: value} for name, value in document.items()]
        if not lists:
            return [document]
    raise UsageError(f"{path} must hold one list of objects, with an object for each row.")
