"""EgoSchema's authors keep the answers of the public subset in a file of their own."""

from collections.abc import Iterator
from pathlib import Path

from asynceval.tasks.base import Dataset
from asynceval.tasks.declared import Declared
from asynceval.tasks.tables import Columns, Problems, Row


class EgoSchema(Declared):
    def load(self, data: Path) -> Dataset:
        dataset = super().load(data)
        dataset.layout["title"] += " (subset)" if dataset.questions[0].answer else " (full set)"
        return dataset

    def rows(self, path: Path, columns: Columns, problems: Problems) -> Iterator[Row]:
        answers = None
        if (public := path.with_name("subset_answers.json")).is_file():
            listed = super().rows(public, Columns(("q_uid", "answer")), problems)
            answers = {row.name("q_uid"): row.cells["answer"] for row in listed}
        for row in super().rows(path, columns, problems):
            if answers is not None and "q_uid" in row.cells:
                if row.name("q_uid") not in answers:
                    continue
                row.cells["answer"] = answers[row.name("q_uid")]
            row.cells.setdefault("answer")
            yield row
