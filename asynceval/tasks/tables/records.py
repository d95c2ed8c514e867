"""JSON, JSON Lines and Parquet, whose rows name their own columns."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from asynceval.core.errors import UsageError
from asynceval.tasks.tables.header import Columns
from asynceval.tasks.tables.nesting import Nesting, Record
from asynceval.tasks.tables.problems import Problems
from asynceval.tasks.tables.values import shown
from asynceval.tasks.text_files import check_size

Records = Iterator[tuple[int, Record]]

_NOT_SPACE = re.compile(r"[^\s\x1a]")
_CODE_FENCE = re.compile(r"^[ \t]*```.*|```\s*\Z", re.MULTILINE)


def json_records(path: Path, encoding: str, columns: Columns, problems: Problems) -> Records:
    """Tells the two forms apart by content, since either gets saved under the other's suffix."""
    nesting = Nesting(columns)
    if not _has_a_row_per_line(path, encoding):
        text = path.read_text(encoding).lstrip("\ufeff")
        try:
            document = _parse(text)
        except json.JSONDecodeError as error:
            # The error counts lines after the comments have gone.
            exact = error.doc.rstrip().count("\n") == text.rstrip().count("\n")
            line = f"line {error.lineno}{'' if exact else ' or later'}"
            raise UsageError(f"{path}, {line}: {_explained(error)}") from error
        if (rows := nesting.rows_of_document(document)) is None:
            raise UsageError(f"{path} must hold one list of objects, with an object for each row.")
        yield from enumerate(rows, 1)
        return
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if text := _content(line):
                try:
                    for row in nesting.rows(_parse(text)):
                        yield number, row
                except json.JSONDecodeError as error:
                    problems.add(path, number, None, _explained(error))


def parquet_records(path: Path, columns: Columns) -> Records:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    nesting = Nesting(columns)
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
                for item in batch.to_pylist():
                    number += 1
                    yield from ((number, row) for row in nesting.rows(item))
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
    import jsonc

    # What people and Python write beyond the standard: comments, a last comma, NaN, raw tabs.
    try:
        return jsonc.loads(_CODE_FENCE.sub("", text), cls=_OneAfterAnother, strict=False)
    except RecursionError:
        raise json.JSONDecodeError("Nested too deeply", text, 0) from None


class _OneAfterAnother(json.JSONDecoder):
    """Reads rows that follow each other with no list around them, as jq prints them."""

    def decode(self, s: str, *_: object) -> Any:
        values, end = [], 0
        while (start := _NOT_SPACE.search(s, end)) is not None:
            value, end = self.raw_decode(s, start.start())
            values.append(value)
        return values[0] if len(values) == 1 else values


def _explained(error: json.JSONDecodeError) -> str:
    hint = " Write a backslash in a path as \\\\ or /." if "escape" in error.msg else ""
    near = error.doc[max(0, error.pos - 30) : error.pos + 20].strip()
    return f"is not valid JSON. {error.msg.removesuffix(' at')} near {shown(near)}.{hint}"
