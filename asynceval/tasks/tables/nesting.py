"""Finding the rows in JSON that nests them: under their video, under their id, or inside a wrapper."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from asynceval.tasks.tables.header import Columns

MAX_DEPTH = 6


@dataclass(slots=True)
class Record:
    cells: Any
    """An object, unless the file is at fault."""
    keys: tuple[str, ...] = ()
    """Those of the objects around it, from the outermost."""
    keyed: bool = False
    """It stands alone under its last key, and not in a list."""


class Nesting:
    """A row is an object with the question. It inherits the cells of the objects around it."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._names = lru_cache(256)(columns.names)
        self._mark = "question" if "question" in columns.required else columns.required[-1]

    def rows(self, item: Any) -> list[Record]:
        """Of one line, or one item of a list. If it holds none it is given back, to be found at fault."""
        if isinstance(item, dict) and self._is_row(item):
            return [Record(item)]
        return list(self._below(item, {}, (), False)) or [Record(item)]

    def rows_of_document(self, document: Any) -> list[Record] | None:
        if isinstance(document, list):
            return [row for item in document for row in self.rows(item)]
        if not isinstance(document, dict):
            return None
        columns = self._columns
        if not columns.missing(columns.names(document)):
            return [Record(document)]
        key, *others = (columns.chosen.get(name, name) for name in columns.required)
        lists = {name: value for name, value in document.items() if _is_table(value)}
        if len(lists) > 1 and not self._is_keyed_by_video(document):
            return None
        rows = []
        # What else a wrapper holds, such as a version, is no column.
        shared = {
            name: value
            for (name, value), ours in zip(document.items(), columns.names(document), strict=True)
            if ours in columns.optional and ours != "id" and name not in lists
        }
        if lists or all(isinstance(value, dict) for value in document.values()):
            for name, value in (lists or document).items():
                for item in value if lists else [value]:
                    found = list(self._below(item, shared, (name,), not lists))
                    rows += found or [Record(item, (name,), not lists)]
        elif key != self._mark and len(others) == 1 and not any(map(_is_nested, document.values())):
            return [Record({key: name, others[0]: value}) for name, value in document.items()]
        else:
            rows = self.rows(document)
        for row in rows:
            if row.keyed and columns.required[0] not in (self._mark, *self._names(tuple(row.cells))):
                row.cells = {key: row.keys[-1], **row.cells}
        return rows

    def _is_keyed_by_video(self, document: Mapping[str, Any]) -> bool:
        """Lists called `train` and `test` are not parts of one table."""
        splits = {"train", "test", "val", "valid", "validation", "dev"}
        return all(isinstance(value, list) and name not in splits for name, value in document.items())

    def _below(
        self, node: Any, inherited: dict[str, Any], keys: tuple[str, ...], keyed: bool, depth: int = 0
    ) -> Iterator[Record]:
        if depth > MAX_DEPTH:
            return
        if isinstance(node, list):
            for item in node:
                yield from self._below(item, inherited, keys, False, depth + 1)
        elif isinstance(node, dict) and self._is_row(node):
            yield Record(self._over(inherited, node), keys, keyed)
        elif isinstance(node, dict):
            holders = [name for name, value in node.items() if self._holds_rows(value, depth + 1)]
            around = self._over(inherited, {name: node[name] for name in node if name not in holders})
            # lmms-eval's logs repeat the row, which they call `doc`, in each of its metrics.
            for name in ["doc"] if "doc" in holders else holders:
                for item in node[name] if isinstance(node[name], list) else [node[name]]:
                    place = (*keys, name), item is node[name]
                    yield from list(self._below(item, around, *place, depth + 1)) or [Record(item)]

    def _holds_rows(self, node: Any, depth: int) -> bool:
        if depth > MAX_DEPTH or not isinstance(node, dict | list):
            return False
        if isinstance(node, dict) and self._is_row(node):
            return True
        return any(
            self._holds_rows(v, depth + 1) for v in (node if isinstance(node, list) else node.values())
        )

    def _is_row(self, node: dict[str, Any]) -> bool:
        return self._mark in self._names(tuple(node))

    def _over(self, inherited: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        """Its own `qid` hides an `id` from further out."""
        if not inherited:
            return own
        taken, outer = self._names(tuple(own)), self._names(tuple(inherited))
        kept = (cell for cell, name in zip(inherited.items(), outer, strict=True) if name not in taken)
        return dict(kept) | own


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)
