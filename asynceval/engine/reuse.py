"""Never paying twice: a reply or a verdict that another folder holds under the same key is copied."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from asynceval.core.errors import UsageError
from asynceval.engine.plan import Ask, RunPlan, Step
from asynceval.store import find_runs
from asynceval.store.history import History
from asynceval.store.manifest import MANIFEST, read_experiment, read_manifest
from asynceval.store.placing import DEFAULT_ROOT, identity
from asynceval.store.reading import FolderView


class Reuse:
    def __init__(self, sources: Mapping[RunPlan, list[FolderView]], twins: set[RunPlan]) -> None:
        self._sources, self._twins = sources, twins
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def has_sources(self, plan: RunPlan) -> bool:
        return bool(self._sources[plan])

    def has_twins(self, plan: RunPlan) -> bool:
        """Whether another run of this command can send the same requests."""
        return plan in self._twins

    def turn(self, step: Step) -> asyncio.Lock:
        return self._turns.setdefault(step.entry.reply_key(step.trial), asyncio.Lock())

    def find(self, plan: RunPlan, folder: FolderView, step: Step) -> Any:
        """The record that would spare this step, or None."""
        cap = plan.invocation["max_output_tokens"]
        for source in self._sources[plan]:
            theirs = source.history.reply(step.entry.reply_key(step.trial), cap)
            if theirs is None:
                continue
            reply = source.at(theirs.offset)
            if isinstance(step, Ask):
                # Under a lower cap than theirs, a long reply would have been cut off.
                if min(theirs.max_output_tokens or 0, reply.get("usage", {}).get("output", 10**9)) <= (
                    cap or 0
                ):
                    return _copy(reply, source, theirs.cost, serial=folder.history.next_number())
                continue
            verdict = source.history.verdicts.get(step.entry.verdict_key(theirs.serial, step.grader_id))
            if (
                verdict
                and verdict.offset is not None
                and reply["text"] == folder.at(step.reply.offset)["text"]
            ):
                return _copy(source.at(verdict.offset), source, verdict.cost, key=step.key)
        return None


@contextmanager
def reusing(
    folders: Mapping[RunPlan, FolderView], named: Iterable[Path], notify: Callable[[str], None]
) -> Iterator[Reuse]:
    """From the user's `named` folders, and from the other runs of an experiment."""
    opened = {plan.path.resolve(): folder for plan, folder in folders.items()}
    offered = {path.resolve(): identity(read_manifest(path)) for path in reusable_runs(named)}
    # Outside an experiment, runs at different addresses may be different models under one name.
    kinds = {
        plan: (identity(plan.manifest), plan.experiment or plan.invocation["base_urls"]) for plan in folders
    }
    if offered and not any(ours in offered.values() for ours, _ in kinds.values()):
        notify("Nothing can be reused: those folders hold other tasks, models or settings.")
    listed = {
        path.resolve(): identity(read_manifest(path))
        for experiment in {plan.experiment for plan in folders if plan.experiment}
        for path in _existing(read_experiment(experiment))
    }
    twins = {
        plan: [other for other in folders if other is not plan and kinds[other] == kinds[plan]]
        for plan in folders
    }
    sources: dict[RunPlan, list[FolderView]] = {}
    with ExitStack() as stack:
        for plan, folder in folders.items():
            paths = [path for path, theirs in (listed | offered).items() if theirs == kinds[plan][0]]
            opened |= {
                path: stack.enter_context(closing(FolderView(path))) for path in paths if path not in opened
            }
            found = dict.fromkeys(
                [*(folders[twin] for twin in twins[plan]), *(opened[path] for path in paths)]
            )
            sources[plan] = [one for one in found if one is not folder and _may_stand_in(one, plan, notify)]
        yield Reuse(sources, {plan for plan in folders if _shares_requests(plan, twins[plan])})


def held_elsewhere(plan: RunPlan, folder: FolderView) -> Counter[Path]:
    """For each run or experiment in `runs`, the replies that it holds and the plan would buy."""
    ours, cap, held = identity(plan.manifest), plan.invocation["max_output_tokens"], Counter[Path]()
    for path in sorted(
        found.parent for depth in ("*", "*/*") for found in DEFAULT_ROOT.glob(f"{depth}/{MANIFEST}")
    ):
        with suppress(UsageError):  # Another folder's damage is no reason to refuse a quote.
            if path.resolve() == plan.path.resolve() or identity(read_manifest(path)) != ours:
                continue
            theirs = History.read(path)
            count = sum(theirs.reply(ask.key, cap) is not None for ask in plan.asks(folder.history))
            if plan.manifest["simulated"] or not theirs.simulated:
                held |= Counter({path if path.parent == DEFAULT_ROOT else path.parent: count})
    return held


def _shares_requests(plan: RunPlan, others: list[RunPlan]) -> bool:
    ours = {entry.request for entry in plan.entries} if others else set()
    return any(entry.request in ours for other in others for entry in other.entries)


def reusable_runs(named: Iterable[Path]) -> Iterator[Path]:
    for path in named:
        if not (found := _existing(find_runs(path))):
            raise UsageError(f"--reuse: {path} holds no run. Give a run folder, or a folder of them.")
        yield from found


def _existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if (path / MANIFEST).is_file()]


def _may_stand_in(source: FolderView, plan: RunPlan, notify: Callable[[str], None]) -> bool:
    """A key does not cover the address, and a rehearsal must never pass for the real model."""
    theirs = source.history.invocation["base_urls"] if source.history.invocation else None
    if theirs in (None, plan.invocation["base_urls"]):
        return True
    if source.history.simulated and not plan.manifest["simulated"]:
        notify(f"Not reusing {source.path}: its replies are simulated.")
        return False
    notify(f"The replies in {source.path} came from {', '.join(theirs or ())}.")
    return True


def _copy(record: dict[str, Any], source: FolderView, cost: float, **changes: Any) -> dict[str, Any]:
    origin = record.get("origin") or {
        "folder": source.path.name,
        "time": record["time"],
        "cost": cost or record.get("cost"),
    }
    copy = {name: value for name, value in record.items() if name != "cost"}
    copy |= {"simulated": True} if source.history.simulated else {}
    return copy | changes | {"time": time.time(), "attempt": None, "origin": origin}
