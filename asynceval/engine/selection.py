"""Which questions a run asks, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.question import Question, Source
from asynceval.core.records import DatasetEntry, Population
from asynceval.core.settings import Config
from asynceval.engine.order import filter_questions, first_questions, sample_order
from asynceval.tasks.base import Dataset, Task
from asynceval.tasks.tables.header import column_name


@dataclass(frozen=True)
class Selection:
    dataset: Dataset
    origin: DatasetEntry
    units: list[list[Question]]
    population: Population

    @property
    def questions(self) -> Iterator[Question]:
        return (question for unit in self.units for question in unit)

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(clip.source for question in self.questions for clip in question.clips))


def select(task: Task, config: Config, notify: Callable[[str], None], *, videos: bool = True) -> Selection:
    """Without `data`, fetches the questions and then, if `videos`, what the selected ones need."""
    if config.data is not None:
        return _draw(task, config, config.data, config.revision)
    from asynceval.tasks.download import Download

    download = Download(task, config.revision, notify, config.cache_dir)
    folder = download.questions()
    selection = _draw(task, config, folder, download.revision)
    if not videos:
        return selection
    download.videos(selection.sources)
    return _draw(task, config, folder, download.revision)


def _draw(task: Task, config: Config, data: Path, revision: str | None) -> Selection:
    dataset = task.load(data)
    tags = {tag for question in dataset.questions for tag in question.tags or ()}

    def column(written: str) -> str:
        """A header as the user's file spells it names the same column."""
        return written if written in tags else column_name(written)

    where = {column(name): values for name, values in config.where.items()}
    questions = filter_questions(dataset.questions, where, config.ids)
    if not questions:
        raise UsageError(f"No question in {data} is left to ask. Check --data, --where and --ids.")
    strata = task.strata if config.stratify is None else [column(name) for name in config.stratify]
    units = sample_order(questions, strata, config.seed)
    return Selection(
        dataset,
        {"path": str(data.resolve()), "fingerprint": _fingerprint(dataset, data), "revision": revision},
        first_questions(units, config.sample),
        {"questions": len(questions), "units": len(units), "strata": list(strata)},
    )


def _fingerprint(dataset: Dataset, data: Path) -> str:
    """The same wherever the data is moved to, and in any order of rows."""
    root = str((data if data.is_dir() else data.parent).resolve())

    def facts(question: Question) -> tuple[object, ...]:
        clips = [
            (clip.source.path.removeprefix(root).replace("\\", "/"), clip.source.member, clip.start, clip.end)
            for clip in question.clips
        ]
        return question.id, question.text, question.answer, list((question.options or {}).items()), clips

    # A thousand at a time, so that a large dataset is never held twice.
    ordered = sorted(dataset.questions, key=attrgetter("id"))
    return digest([digest(*map(facts, ordered[at : at + 1000])) for at in range(0, len(ordered), 1000)])
