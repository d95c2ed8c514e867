"""`asynceval plan`: requests, tokens, dollars, time and precision, from the plans and video headers alone."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import NotRequired, TypedDict

from asynceval.core.errors import RunStopped, VideoError
from asynceval.core.links import link_scheme
from asynceval.core.question import Question
from asynceval.core.reply import Usage
from asynceval.core.request import Shape
from asynceval.core.settings import Invocation
from asynceval.core.text import counted
from asynceval.engine.budget import ROUNDING
from asynceval.engine.plan import REPLY_BYTES_PER_TOKEN, Ask, RunPlan, Turn
from asynceval.engine.planning import media_library
from asynceval.engine.prefixes import cacheable_tokens, shared_prefixes, uses_cache
from asynceval.engine.reuse import held_elsewhere, reusing
from asynceval.engine.run import take_free_steps
from asynceval.engine.runner import Runner, spent_by_other_runs
from asynceval.media import MediaLibrary
from asynceval.providers.hosted import HostedModel
from asynceval.quotes.advice import advice, expected
from asynceval.scoring.regression import FEWEST_UNITS
from asynceval.store import read_records
from asynceval.store.reading import FolderView

# Guesses, until a run's own usage replaces them.
OUTPUT_TOKENS = {"model": 300, "judge": 60}
SHARE_LEFT_BY_RULES = 0.1
BYTES_PER_TOKEN = 4
_FOLDERS_NAMED = 3


class Dollars(TypedDict):
    expected: float
    expected_uncached: float
    worst_cached: float
    worst: float
    """Every reply runs to its output cap, and no cache is ever read. A budget reserves this."""


class PartyQuote(TypedDict):
    role: str
    name: str
    requests: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: Dollars | None
    """None if the price is unknown."""
    seconds: float | None
    """None if no quota is given, or in a batch."""
    bound_by: str | None
    from_usage: int
    """How many replies the token counts are calibrated on."""


class RunQuote(TypedDict):
    label: str
    benchmark: str
    path: str
    answered: int
    spent_usd: float
    parties: list[PartyQuote]
    unreadable: dict[str, str]
    deviations: list[str]
    warnings: list[str]
    """About its largest request, such as that it will not fit the context window."""


class Quote(TypedDict):
    title: str
    questions: int
    population: int
    runs: list[RunQuote]
    usd: Dollars | None
    budget: float | None
    affordable: int | None
    """The selected questions that the budget is expected to cover, those already answered included."""
    largest_unit_usd: float
    """The worst case of the dearest question, for all runs. A budget must have room for it to start it."""
    batch_rounds: int | None
    margin_full_benchmark: float | None
    margin_new_videos: float | None
    detectable_difference: float | None
    notes: list[str]
    benchmarks: NotRequired[list["Quote"]]
    """In a suite, the part of each. The whole then has no margins."""


@dataclass
class _Call:
    """One request to a model or a judge. `chance` is under 1 where the rules may make it needless."""

    model: HostedModel
    turn: Turn
    usage: Usage
    worst: float | None
    chance: float = 1.0
    cacheable: int = 0
    """The input tokens that another request on the same media could share."""

    def cost(self, *, cached: bool = True) -> float:
        usage = self.usage if cached else replace(self.usage, cached=0, cache_write=0)
        return (
            self.chance * self.model.tariff.cost(usage, batch=self.model.batch) if self.model.tariff else 0.0
        )


@dataclass
class _Seen:
    """The requests that one role has answered in the folder."""

    inputs: dict[str, int] = field(default_factory=dict)
    """By question id."""
    outputs: list[int] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    def output_tokens(self, model: HostedModel) -> int:
        guess = round(fmean(self.outputs)) if self.outputs else OUTPUT_TOKENS[model.role]
        return min(guess, model.settings.max_output_tokens)


async def quote(plans: Sequence[RunPlan], invocation: Invocation, notify: Callable[[str], None]) -> Quote:
    runs: dict[RunPlan, tuple[RunQuote, list[_Call]]] = {}
    elsewhere, quoted = Counter[Path](), set[object]()
    with ExitStack() as stack:
        folders = {plan: stack.enter_context(closing(FolderView(plan.path))) for plan in plans}
        reuse = stack.enter_context(reusing(folders, invocation.reuse, notify))
        async with media_library(invocation.model_copy(update={"ray": None})) as media:
            for plan, folder in folders.items():
                take_free_steps(plan, folder, reuse)
                runs[plan] = await _quote_run(plan, folder, media, quoted if reuse.has_twins(plan) else set())
                elsewhere += held_elsewhere(plan, folder)
    stop, rounds = None, 1
    if invocation.budget is not None:
        spent = spent_by_other_runs(plans, invocation) + sum(run["spent_usd"] for run, _ in runs.values())
        stop, rounds = _stretch(
            invocation.budget - spent + ROUNDING, [call for _, calls in runs.values() for call in calls]
        )
    parts = [
        _quote_benchmark({plan: runs[plan] for plan in together}, stop, rounds if invocation.batch else None)
        for _, together in groupby(plans, lambda plan: id(plan.task))
    ]
    whole: Quote = parts[0].copy()
    if len(parts) > 1:
        whole |= {
            "title": ", ".join(part["title"] for part in parts),
            "questions": sum(part["questions"] for part in parts),
            "population": sum(part["population"] for part in parts),
            "runs": [run for run, _ in runs.values()],
            "usd": _dollars([call for _, calls in runs.values() for call in calls]),
            "affordable": None
            if invocation.budget is None
            else sum(part["affordable"] or 0 for part in parts),
            "largest_unit_usd": max(part["largest_unit_usd"] for part in parts),
            "margin_full_benchmark": None,
            "margin_new_videos": None,
            "detectable_difference": None,
            "notes": [f"{part['title']}: {note}" for part in parts for note in part["notes"]],
            "benchmarks": parts,
        }
    whole["notes"] = whole["notes"] + [
        f"{path} holds {counted(count, 'reply', 'replies')} that this would buy. "
        f"Add --reuse {path} to copy them."
        for path, count in elsewhere.most_common(_FOLDERS_NAMED)
    ]
    return whole


async def probe(plans: Sequence[RunPlan], invocation: Invocation, runner: Runner) -> None:
    """Sends one question of each run to each endpoint. The replies stay in the runs' folders."""
    models = {model for plan in plans for model in plan.models}
    for index in range(max(len(model.settings.members) for model in models)):
        there = {model: model.at_endpoint(index) for model in models}
        probes = [
            replace(
                plan,
                purpose="probe",
                precision=None,
                prompter=plan.prompter and replace(plan.prompter, model=there[plan.prompter.model]),
                graders=replace(plan.graders, judge=plan.graders.judge and there[plan.graders.judge]),
            )
            for plan in plans
        ]
        for run in await runner.run(probes, invocation):
            if run.stop and run.stop["reason"] in ("error", "budget"):
                raise RunStopped(run.stop["message"])


async def _quote_run(
    plan: RunPlan, folder: FolderView, media: MediaLibrary, quoted: set[object]
) -> tuple[RunQuote, list[_Call]]:
    """`quoted` holds the requests that an earlier run of the command buys for this one too."""
    history, seen, judge = folder.history, _usage_seen(plan), plan.graders.judge
    shapes, unreadable = await _shapes(plan, media)
    prefixes, written = shared_prefixes(plan, history), set()
    calls: list[_Call] = []
    answered, scale = len(plan.entries) * plan.invocation["trials"], None
    for step in plan.todo(history):
        question, turn = step.entry.question, plan.turn(step)
        if isinstance(step, Ask):
            answered -= 1
            if question.id in unreadable:
                continue
            model, shape = step.prompter.model, shapes[question.id]
            scale = scale or _billed_per_estimated(model, shapes, seen["model"])
            usage = Usage(
                round(model.provider.estimate(shape).expected * scale), seen["model"].output_tokens(model)
            )
            tokens = cacheable_tokens(model.provider, shape) if uses_cache(step.prompter) else 0
            tokens = min(usage.input, round(tokens * scale))
            if prefix := prefixes.get(step.key):
                usage = replace(usage, **{"cached" if prefix.key in written else "cache_write": tokens})
                written.add(prefix.key)
            if step.key not in quoted:
                calls.append(_Call(model, turn, usage, model.worst_case(shape), cacheable=tokens))
            quoted.add(step.key)
            size, longest = (
                usage.output * BYTES_PER_TOKEN,
                model.settings.max_output_tokens * REPLY_BYTES_PER_TOKEN,
            )
            first = next(iter(plan.graders.by_name[question.grader_name].values()), None)
            chance = 1.0 if first and first.uses_judge else SHARE_LEFT_BY_RULES
        else:
            size = longest = len(folder.at(step.reply.offset)["text"].encode())
            chance = 1.0
        verdict = (step.entry.reply_key(step.trial), step.entry.gold, plan.graders.record["grader"])
        if judge and verdict not in quoted:
            quoted.add(verdict)
            for shape in plan.graders.judge_shapes(question, size)[:1]:
                usage = Usage(judge.provider.estimate(shape).expected, seen["judge"].output_tokens(judge))
                calls.append(_Call(judge, turn, usage, plan.graders.worst_case(question, longest), chance))
    await plan.check_limits(history, media)
    run: RunQuote = {
        "label": plan.manifest["label"],
        "benchmark": plan.manifest["layout"]["title"],
        "path": str(plan.path),
        "answered": answered,
        "spent_usd": history.spend.total,
        "parties": [
            _party_quote(model, [call for call in calls if call.model is model], seen[model.role])
            for model in plan.models
        ],
        "unreadable": unreadable,
        "deviations": plan.invocation["deviations"],
        "warnings": _warnings(plan, shapes),
    }
    return run, calls


def _quote_benchmark(
    runs: dict[RunPlan, tuple[RunQuote, list[_Call]]], stop: Turn | None, rounds: int | None
) -> Quote:
    plan = next(iter(runs))
    population, budget = plan.invocation["population"], plan.invocation["budget"]
    selected = [entry.question for entry in plan.entries]
    covered = _whole_units(selected, stop) if stop else selected
    calls = [call for _, own in runs.values() for call in own]
    margins = expected(plan, covered, plan.invocation.get("references")) if covered else (None,) * 3
    # Another order would leave much of what a run has bought outside its sample.
    begun = any(run["answered"] >= FEWEST_UNITS for run, _ in runs.values())
    return {
        "title": plan.manifest["layout"]["title"],
        "questions": sum(not question.rotation_of for question in selected),
        "population": population["questions"],
        "runs": [run for run, _ in runs.values()],
        "usd": _dollars(calls),
        "budget": budget,
        "affordable": None if budget is None else sum(not question.rotation_of for question in covered),
        "largest_unit_usd": max(
            (sum(call.worst or 0 for call in turn) for turn in _by_turn(calls)), default=0
        ),
        "batch_rounds": rounds,
        "margin_full_benchmark": margins[0],
        "margin_new_videos": margins[1],
        "detectable_difference": margins[2],
        "notes": [
            *plan.invocation["notes"],
            *advice(plan, covered, None if begun else _bundle_costs(plan, calls)),
        ],
    }


def _bundle_costs(plan: RunPlan, calls: Sequence[_Call]) -> tuple[float, float] | None:
    """Of the first question on a video and of a later one, as shares of what one costs in this order."""
    if not any(call.cacheable for call in calls) or not (now := sum(call.cost() for call in calls)):
        return None
    writing, reading = (
        sum(
            replace(call, usage=Usage(call.usage.input, call.usage.output, **{kind: call.cacheable})).cost()
            for call in calls
        )
        / now
        for kind in ("cache_write", "cached")
    )
    return reading + (writing - reading) / plan.invocation["trials"], reading


def _whole_units(questions: list[Question], stop: Turn) -> list[Question]:
    end = sum((place / len(questions), one.id) < stop[:2] for place, one in enumerate(questions))
    while 0 < end < len(questions) and questions[end - 1].unit == questions[end].unit:
        end -= 1
    return questions[:end]


async def _shapes(plan: RunPlan, media: MediaLibrary) -> tuple[dict[str, Shape], dict[str, str]]:
    """By question id: the shapes, and why the others cannot be had."""
    shapes: dict[str, Shape] = {}
    unreadable: dict[str, str] = {}
    if prompter := plan.prompter:
        sources = {clip.source for entry in plan.entries for clip in prompter.clips(entry.question)}
        local = [source for source in sources if not link_scheme(source.path)]
        await asyncio.gather(*map(media.info, local), return_exceptions=True)
        for entry in plan.entries:
            try:
                shapes[entry.question.id] = await prompter.shape(entry.question, media)
            except VideoError as error:
                unreadable[entry.question.id] = str(error)
    return shapes, unreadable


def _warnings(plan: RunPlan, shapes: dict[str, Shape]) -> list[str]:
    if not (plan.prompter and shapes):
        return []
    provider = plan.prompter.model.provider
    return provider.request_notices(max(shapes.values(), key=lambda shape: provider.estimate(shape).expected))


def _billed_per_estimated(model: HostedModel, shapes: dict[str, Shape], seen: _Seen) -> float:
    known = [name for name in seen.inputs if name in shapes]
    estimated = sum(model.provider.estimate(shapes[name]).expected for name in known)
    return sum(seen.inputs[name] for name in known) / estimated if estimated else 1.0


def _usage_seen(plan: RunPlan) -> dict[str, _Seen]:
    seen, judges = {"model": _Seen(), "judge": _Seen()}, plan.graders.judge_ids
    for record in read_records(plan.path):
        if record["type"] == "reply":
            role = seen["model"]
        elif record["type"] == "verdict" and record["grader"] in judges:
            role = seen["judge"]
        else:
            continue
        if usage := record.get("usage"):
            role.inputs[record["question"]] = usage.get("input", 0)
            role.outputs.append(usage.get("output", 0))
            role.latencies.append(record.get("latency", 0))
    return seen


def _by_turn(calls: Sequence[_Call]) -> list[list[_Call]]:
    ordered = sorted(calls, key=lambda call: call.turn)
    return [list(together) for _, together in groupby(ordered, lambda call: call.turn)]


def _stretch(money: float, calls: Sequence[_Call]) -> tuple[Turn | None, int]:
    """The first turn that the money does not cover, and the rounds of reserving and settling before it."""
    held = due = 0.0
    rounds = 0
    for together in _by_turn(calls):
        worst = sum(call.worst or 0 for call in together)
        if held + worst > money or not rounds:
            money, held, due = money - due, 0.0, 0.0
            if worst > money:
                return together[0].turn, rounds
            rounds += 1
        held += worst
        due += sum(call.cost() for call in together)
    return None, rounds


def _dollars(calls: Sequence[_Call]) -> Dollars | None:
    if any(call.model.tariff is None for call in calls):
        return None
    costs = [(call.cost(), call.cost(cached=False)) for call in calls]
    worst = sum(call.worst or 0 for call in calls)
    return {
        "expected": sum(cached for cached, _ in costs),
        "expected_uncached": sum(uncached for _, uncached in costs),
        "worst_cached": worst - sum(max(0.0, uncached - cached) for cached, uncached in costs),
        "worst": worst,
    }


def _party_quote(model: HostedModel, calls: Sequence[_Call], seen: _Seen) -> PartyQuote:
    seconds = {} if model.batch else _seconds_by_limit(model, calls, seen)
    binding = max(seconds, key=seconds.__getitem__, default=None)
    return {
        "role": model.role,
        "name": model.settings.name,
        "requests": math.ceil(round(sum(call.chance for call in calls), 6)),
        "input_tokens": round(sum(call.chance * call.usage.input for call in calls)),
        "cached_tokens": sum(call.usage.cached for call in calls),
        "output_tokens": round(sum(call.chance * call.usage.output for call in calls)),
        "usd": _dollars(calls) if model.tariff else None,
        "seconds": seconds[binding] if binding else None,
        "bound_by": binding,
        "from_usage": len(seen.outputs),
    }


def _seconds_by_limit(model: HostedModel, calls: Sequence[_Call], seen: _Seen) -> dict[str, float]:
    rules, quota = model.provider.quota_rules, model.quota

    def counted_input(call: _Call) -> int:
        tokens = call.usage.input - (0 if rules.counts_cached_input else call.usage.cached)
        return max(tokens, model.settings.max_output_tokens if rules.counts_output_cap else 0)

    requests = sum(call.chance for call in calls)
    used = {
        "rpm": requests,
        "tpm": sum(call.chance * counted_input(call) for call in calls),
        "output_tpm": sum(call.chance * call.usage.output for call in calls),
    }
    seconds = {name: 60 * amount / quota[name] for name, amount in used.items() if name in quota}
    if requests > quota.get("rpd", math.inf):
        seconds["rpd"] = 86_400 * (math.ceil(requests / quota["rpd"]) - 1)
    bounds = [member.concurrency or 0 for member in model.settings.members]
    if seen.latencies and all(bounds):
        seconds["concurrency"] = requests * fmean(seen.latencies) / sum(bounds)
    return seconds
