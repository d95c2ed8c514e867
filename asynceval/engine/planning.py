"""From settings to plans: loads each task, samples and keys it, and finds its folders."""

import asyncio
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from asynceval.config.stored import check_data, settings_to_store
from asynceval.core.blocking import run_blocking
from asynceval.core.collector import collector_paused
from asynceval.core.digest import digest
from asynceval.core.errors import UsageError
from asynceval.core.links import link_scheme
from asynceval.core.paths import cache_root
from asynceval.core.question import Question, Source
from asynceval.core.records import FORMAT_VERSION, InvocationRecord, Manifest
from asynceval.core.settings import Ablation, Condition, Config, Decoding, Model
from asynceval.core.text import counted
from asynceval.core.version import __version__
from asynceval.engine.keys import is_plugins, key_questions
from asynceval.engine.plan import UNGRADED, Graders, RunPlan
from asynceval.engine.prompt import Prompter, Viewing
from asynceval.engine.references import references_for
from asynceval.engine.reuse import reusable_runs
from asynceval.engine.sample import Selection, select
from asynceval.media import MediaLibrary
from asynceval.media.limits import MAX_CLIP_FRAMES
from asynceval.providers.hosted import HostedModel
from asynceval.providers.linked import link_deviations
from asynceval.scoring.layouts import with_default_metrics
from asynceval.store.placing import (
    as_begun_with_every_frame,
    check_continues,
    find_folder,
    identity,
    is_experiment,
)
from asynceval.store.questions import Entry, read_rows, source_digests
from asynceval.tasks import load_task
from asynceval.tasks.graded import GradedTask

MAX_RESULTS = 10_000_000
_HASHING_NOTICE_SECONDS = 5
_HOW = {"rules": "text matching alone", "auto": "text matching, then the judge", "judge": "the judge alone"}

Notify = Callable[[str], None]
Variation = Mapping[str, Any]
"""Changes to the config that make one condition of an experiment, such as an ablation."""


def configured_task(config: Config) -> GradedTask:
    task = load_task(config.task, config.task_options, config.templates)
    task.takes_links = config.input == "video"
    return task


def media_library(decoding: Decoding, notify: Notify | None = None) -> MediaLibrary:
    return MediaLibrary(
        cache_root(decoding.cache_dir),
        limit_bytes=int(decoding.cache_gb * 1e9),
        workers=decoding.workers,
        ray=decoding.ray,
        notify=notify,
    )


def ablations(only: Sequence[str] = ()) -> list[Variation]:
    """The baseline first. All are on frames, as the frame ablations have no counterpart in video."""
    if unknown := [kind for kind in only if kind not in get_args(Ablation)]:
        raise UsageError(f"There is no ablation {unknown[0]!r}. Choose from {', '.join(get_args(Ablation))}.")
    return [
        {"ablation": kind, "input": "frames"} for kind in (None, *dict.fromkeys(only or get_args(Ablation)))
    ]


def frame_counts(counts: Sequence[object]) -> list[Variation]:
    words = list(map(str, counts)) if isinstance(counts, Iterable) and not isinstance(counts, str) else []
    if not words or not all(word.isdecimal() and int(word) for word in words):
        raise UsageError(f"A sweep's counts are whole numbers above 0, such as 8,16,32; not {counts!r}.")
    return [{"frames": count} for count in sorted(set(map(int, words)))]


def make_plans(
    suite: Sequence[Config], notify: Notify, variations: Sequence[Variation] = ({},)
) -> list[RunPlan]:
    """For each task, each model under each variation. It blocks, and writes no run. Raises UsageError."""
    if not all(config.models for config in suite):
        raise UsageError("No model is named. Give one with --model PROVIDER/NAME (see `asynceval list`).")
    for name in {name for variation in variations for name in variation} & {"ablation", "frames"}:
        if any(getattr(config, name) is not None for config in suite):
            raise UsageError(
                f"This command varies `{name}` itself. Leave it out of the flags and the config."
            )
    planner = Planner(notify, several=sum(len(config.models) for config in suite) * len(variations) > 1)
    tasks = [planner.task(config) for config in suite]  # A mistake in the last must not wait for a download.
    plans = []
    for task, config in zip(tasks, suite, strict=True):
        benchmark = planner.benchmark(task, config)
        # An experiment's input is only its default.
        conditions = [
            config.replace(**{**one, "input": config.input or one.get("input")}) for one in variations
        ]
        plans += [planner.asking(benchmark, model, one) for model in config.models for one in conditions]
    return plans


def resume_plans(suite: Mapping[Path, Config], notify: Notify) -> list[RunPlan]:
    """For the runs in these folders. Imported ones are left as they are."""
    check_data(suite)
    planner, plans = Planner(notify), []
    loaded: dict[str, Benchmark] = {}
    for path, config in suite.items():
        key = config.model_dump_json(exclude={"models", *Condition.model_fields})
        for model in config.models:
            if key not in loaded:
                loaded[key] = planner.benchmark(planner.task(config), config)
            plans.append(planner.asking(loaded[key], model, config, path))
    if not plans:
        raise UsageError(
            "These replies were imported, so no model can be asked. Run the same `import` again."
        )
    return plans


@dataclass(frozen=True)
class Benchmark:
    """What the runs on one task share."""

    task: GradedTask
    selection: Selection
    questions: list[Question]
    graders: Graders


class Planner:
    def __init__(self, notify: Notify, *, several: bool = False) -> None:
        self._notify, self._several = notify, several
        self._hosted: list[HostedModel] = []
        self._digests: dict[Source, str | None] = {}
        self._placed: dict[Path, object] = {}

    def hosted(self, model: Model, config: Config) -> HostedModel:
        """Runs with the same settings share one, and with it a pool and a quota."""
        if not any(known.settings == model for known in self._hosted):
            self._hosted.append(hosted := HostedModel.load(model, config))
            hosted.base_urls()
            for notice in hosted.provider.notices_before_paying():
                self._notify(notice)
        return next(known for known in self._hosted if known.settings == model)

    def task(self, config: Config) -> GradedTask:
        task = configured_task(config)
        for note in task.notes:
            self._notify(note)
        for model in filter(None, (*config.models, config.judge)):
            self.hosted(model, config)
        return task

    def benchmark(self, task: GradedTask, config: Config, *, videos: bool = True) -> Benchmark:
        with collector_paused():
            selection = select(task, config, self._notify, config.cache_dir, videos=videos)
            questions = [q if q.answer else _without_gold(task, q) for q in selection.questions]
        return Benchmark(task, selection, questions, self.graders(task, questions, config))

    def graders(self, task: GradedTask, questions: Sequence[Question], config: Config) -> Graders:
        judge = self.hosted(config.judge, config) if config.judge else None
        return Graders.choose(task, questions, judge, config.extraction, config.pass_mark)

    def asking(self, benchmark: Benchmark, model: Model, config: Config, path: Path | None = None) -> RunPlan:
        task, hosted = benchmark.task, self.hosted(model, config)
        _check_size(len(benchmark.questions), config)
        spans = any(question.grader == "span" for question in benchmark.selection.dataset.questions)
        viewing = Viewing.choose(task, hosted.provider, config, config.seed, spans=spans)
        settings = (
            viewing.settings
            | hosted.request_settings
            | {f"task_options.{name}": value for name, value in task.request_options.items()}
            | {
                f"templates.{name}": text
                for name, text in task.templates.items()
                if not name.startswith("judge")
            }
        )
        deviations = viewing.deviations(task, hosted.provider)
        deviations += [f"The prompt '{name}' is replaced." for name in config.templates if task.has_protocol]
        prompter = Prompter(task, viewing, hosted)
        shown = (one for question in benchmark.questions for one in (question, *question.examples))
        deviations += link_deviations(
            hosted.provider, (clip for one in shown for clip in prompter.clips(one))
        )
        return self.plan(
            benchmark, config, model.name, _label(model, config), settings, deviations, prompter, path
        )

    def plan(
        self,
        benchmark: Benchmark,
        config: Config,
        model: str,
        label: str,
        settings: dict[str, Any],
        deviations: list[str],
        prompter: Prompter | None = None,
        path: Path | None = None,
    ) -> RunPlan:
        task, selection, graders = benchmark.task, benchmark.selection, benchmark.graders
        hosted = prompter.model if prompter else None
        cap, urls = (hosted.settings.max_output_tokens, hosted.base_urls()) if hosted else (None, [])
        named = (
            hosted.settings.model_copy(update={"label": _name(hosted.settings, config)}) if hosted else None
        )
        manifest: Manifest = {
            "format": FORMAT_VERSION,
            "created": time.time(),
            "task": task.name,
            "model": model,
            "label": label,
            "simulated": model.partition("/")[2].startswith("simulated"),
            "dataset": selection.origin,
            "settings": settings | {"max_output_tokens": cap},
            "layout": with_default_metrics(selection.dataset.layout, selection.dataset.questions),
            "versions": _versions(),
            "config": settings_to_store(config, named, task, selection.origin),
            "updated": time.time(),
        }
        if config.title:
            manifest.update({"title": config.title, "layout": manifest["layout"] | {"title": config.title}})
        invocation: InvocationRecord = {
            "type": "invocation",
            "time": time.time(),
            "version": __version__,
            "selected": [question.id for question in benchmark.questions],
            "population": selection.population,
            "seed": config.seed,
            "trials": config.trials if hosted else 1,
            "grading": graders.record,
            "max_output_tokens": cap,
            "base_urls": urls,
            "quota": hosted.quota if hosted else {},
            "prices": {
                one.role: one.tariff.rates if one.tariff else None for one in (hosted, graders.judge) if one
            },
            "budget": config.budget,
            "deviations": [*deviations, *task.deviations, *_grading_deviations(benchmark, config)],
            "notes": selection.dataset.notes,
        }
        if task.left_out:
            invocation["left_out"] = task.left_out
        experiment = config.out if is_experiment(config.out, several=self._several) else None
        path = path or (None if experiment else config.out)
        reused = reusable_runs(config.reuse)
        if prompter and (kept := as_begun_with_every_frame(manifest, urls, path, experiment, reused)):
            manifest, prompter = kept, prompter.with_every_frame()
        path = self._place(manifest, urls, path, experiment)
        if config.reference:
            invocation["references"] = references_for(
                path, manifest, invocation, selection.order, config.reference
            )
        with collector_paused():
            entries, earlier = self._key(benchmark, prompter, manifest, path, config)
        return RunPlan(
            path=path,
            manifest=manifest,
            invocation=invocation,
            task=task,
            entries=entries,
            graders=graders,
            prompter=prompter,
            precision=config.precision,
            order=selection.order,
            experiment=experiment,
            earlier_requests=earlier,
        )

    def _place(self, manifest: Manifest, urls: list[str], path: Path | None, experiment: Path | None) -> Path:
        path = path or find_folder(manifest, urls, experiment, self._placed)
        check_continues(manifest, path)
        cell = (
            identity(manifest),
            manifest["dataset"]["fingerprint"],
            manifest.get("title"),
            experiment or urls,
        )
        if path in self._placed or cell in self._placed.values():
            raise UsageError(
                "Two of the runs would send the same requests. List each model and condition once, and give "
                "each use of one task a `title`."
            )
        self._placed[path] = cell
        return path

    def _key(
        self,
        benchmark: Benchmark,
        prompter: Prompter | None,
        manifest: Manifest,
        path: Path,
        decoding: Decoding,
    ) -> tuple[list[Entry], dict[str, str]]:
        """The keyed questions, and the folder's requests that are not among theirs."""
        stored = {
            row["id"]: (row["request"], source_digests(row), row.get("plain")) for row in read_rows(path)
        }
        if stored and not any(question.id in stored for question in benchmark.selection.dataset.questions):
            raise UsageError(f"{path} holds a run on other questions. Choose another --out.")
        seen = self._hash(benchmark.questions, prompter, decoding) if prompter else {}
        entries = key_questions(
            benchmark.task, benchmark.questions, prompter, identity(manifest), seen, stored
        )
        current = {entry.request for entry in entries} if stored else ()
        return entries, {name: row[0] for name, row in stored.items() if row[0] not in current}

    def _hash(
        self, questions: Iterable[Question], prompter: Prompter, decoding: Decoding
    ) -> dict[Source, str | None]:
        """The digests of the files that this run shows."""
        shown = (one for question in questions for one in (question, *question.examples))
        sources = {
            at for one in shown for at in (*(clip.source for clip in prompter.clips(one)), *one.images)
        }

        async def read(new: set[Source]) -> None:
            async with media_library(decoding.model_copy(update={"ray": None})) as media:
                hashing = asyncio.ensure_future(media.digests(new))
                while (await asyncio.wait([hashing], timeout=_HASHING_NOTICE_SECONDS))[1]:
                    done = "".join(f": {busy.done:,}/{busy.total:,}" for busy in media.busy)
                    self._notify(f"Hashing the videos, which happens once for each file{done}")
            self._digests |= {
                at: found if isinstance(found, str) else None for at, found in hashing.result().items()
            }

        self._digests |= {at: digest(at.path) for at in sources if link_scheme(at.path)}
        if new := sources - self._digests.keys():
            run_blocking(read(new))
        return {source: self._digests[source] for source in sources}


def _without_gold(task: GradedTask, question: Question) -> Question:
    """A rule can still find the answer for a leaderboard, and a plugin's own rubric may need no gold."""
    has_rule = not all(grader.uses_judge for grader in task.graders[question.grader_name])
    return question if has_rule or is_plugins(task.judge_prompt) else replace(question, grader=UNGRADED)


def _check_size(questions: int, config: Config) -> None:
    if questions * config.trials > MAX_RESULTS:
        raise UsageError(
            f"{counted(config.trials, 'trial')} of {counted(questions, 'question')} pass the limit of "
            f"{MAX_RESULTS:,} results in a run. Lower --trials or --sample."
        )
    if (config.frames or 0) > MAX_CLIP_FRAMES:
        raise UsageError(
            f"{config.frames:,} frames pass the limit of {MAX_CLIP_FRAMES:,} for a clip. Lower --frames."
        )


def _name(model: Model, config: Config) -> str:
    alike = sum(
        (other.model_id, other.checkpoint) == (model.model_id, model.checkpoint) for other in config.models
    )
    return model.label or "@".join(
        filter(None, (model.name if alike > 1 else model.model_id, model.checkpoint))
    )


def _label(model: Model, config: Config) -> str:
    condition = [
        config.frames and f"{config.frames} frames",
        config.input == "video" and "video",
        config.timestamps and "timestamps",
        config.ablation,
    ]
    name = _name(model, config)
    return f"{name} ({', '.join(map(str, filter(None, condition)))})" if any(condition) else name


def _grading_deviations(benchmark: Benchmark, config: Config) -> list[str]:
    ours, papers, found = benchmark.graders.record["extraction"], benchmark.task.paper_extraction, []
    if papers and papers != ours and any(question.options for question in benchmark.questions):
        found.append(f"Answers are extracted by {_HOW[ours]}; the paper uses {_HOW[papers]}.")
    if config.rotate_options and benchmark.task.has_protocol:
        found.append("The options are rotated, and a question is right only if it is right in every order.")
    return found


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("aiohttp", "av", "genai-prices", "simplejpeg")}
    return {"asynceval": __version__, "python": platform.python_version()} | libraries
