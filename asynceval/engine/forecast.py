"""What each remaining question of a run is expected to use and to cost, from video headers alone."""

import asyncio
from dataclasses import dataclass, field, replace
from statistics import fmean

from asynceval.core.errors import VideoError
from asynceval.core.question import Question
from asynceval.core.reply import Usage
from asynceval.core.request import Shape
from asynceval.engine.composer import Composer
from asynceval.engine.costing import REPLY_BYTES_PER_TOKEN
from asynceval.engine.party import Party
from asynceval.engine.priming import cache_chains, cacheable_tokens
from asynceval.engine.study import RunSpec, Study
from asynceval.store import read_records
from asynceval.store.history import History, is_due
from asynceval.store.questions import from_row, read_rows

# Guesses, until a run's own usage replaces them.
OUTPUT_TOKENS = {"model": 300, "judge": 60}
SHARE_LEFT_BY_RULES = 0.1
BYTES_PER_TOKEN = 4


@dataclass
class Call:
    """One request to a model or a judge. `chance` is under 1 where the rules may make it needless."""

    party: Party
    usage: Usage
    worst: float | None
    chance: float = 1.0

    def cost(self, *, cached: bool = True) -> float | None:
        usage = self.usage if cached else replace(self.usage, cached=0, cache_write=0)
        tariff = self.party.tariff
        return self.chance * tariff.cost(usage, batch=self.party.batch) if tariff else None

    @property
    def saved_by_cache(self) -> float:
        return max(0.0, (self.cost(cached=False) or 0) - (self.cost() or 0))


@dataclass
class Seen:
    """Averages over the requests that one role has answered in the folder."""

    inputs: dict[str, int] = field(default_factory=dict)
    """By question id."""
    outputs: list[int] = field(default_factory=list)
    latencies: list[float] = field(default_factory=list)

    def output_tokens(self, party: Party) -> int:
        guess = round(fmean(self.outputs)) if self.outputs else OUTPUT_TOKENS[party.role]
        return min(guess, party.model.max_output_tokens)


@dataclass
class Forecast:
    spec: RunSpec
    units: list[list[Call]]
    seen: dict[str, Seen]
    spent: float
    answered: int
    unreadable: dict[str, str]
    """Why, by question id."""


async def forecast(study: Study, spec: RunSpec, composer: Composer) -> Forecast:
    history, seen = History.read(spec.path), _usage_seen(spec, study)
    entries = {row["id"]: from_row(row) for row in read_rows(spec.path)}
    shapes, unreadable = await _shapes(study, composer)
    party, judging = spec.party, study.judging
    scale = _billed_per_estimated(party, shapes, seen["model"])
    output = seen["model"].output_tokens(party)
    units: list[list[Call]] = []
    asked: list[list[tuple[Question, tuple[Call, Shape]]]] = []
    answered = 0
    for unit in study.selection.units:
        units.append([])
        asked.append([])
        for question in unit:
            entry = entries.get(question.id)
            for trial in range(spec.trials):
                if not entry or is_due(
                    history.replies.get(entry.reply_key(trial)), party.model.max_output_tokens
                ):
                    if question.id in unreadable:
                        continue
                    shape = shapes[question.id]
                    usage = Usage(round(party.provider.estimate(shape).expected * scale), output)
                    units[-1].append(call := Call(party, usage, party.worst_case(shape)))
                    asked[-1].append((question, (call, shape)))
                else:
                    answered += 1
                    if history.result(entry, trial, judging.grading).outcome not in ("pending", "unjudged"):
                        continue
                if judging.judge and judging.may_ask_judge(question):
                    units[-1].append(_judge_call(study, party, question, output, seen["judge"]))
    for chain in cache_chains(composer, asked, study.config):
        for place, (call, shape) in enumerate(chain):
            prefix = min(call.usage.input, round(cacheable_tokens(party.provider, shape) * scale))
            call.usage = replace(call.usage, **{"cached" if place else "cache_write": prefix})
    await composer.check_limits(question for unit in asked for question, _ in unit)
    return Forecast(spec, units, seen, history.spend.total, answered, unreadable)


async def _shapes(study: Study, composer: Composer) -> tuple[dict[str, Shape], dict[str, str]]:
    if not composer.viewing.blind:
        await asyncio.gather(*map(composer.media.info, study.selection.sources), return_exceptions=True)
    shapes, unreadable = {}, {}
    for question in study.selection.questions:
        try:
            shapes[question.id] = await composer.shape(question)
        except VideoError as error:
            unreadable[question.id] = str(error)
    return shapes, unreadable


def _judge_call(study: Study, model: Party, question: Question, reply_tokens: int, seen: Seen) -> Call:
    judging, judge = study.judging, study.judging.judge
    assert judge
    expected = judge.provider.estimate(judging.shape(question, reply_tokens * BYTES_PER_TOKEN)).expected
    longest = judging.shape(question, model.model.max_output_tokens * REPLY_BYTES_PER_TOKEN)
    by_rules_first = question.options and judging.grading["extraction"] == "auto"
    usage = Usage(expected, seen.output_tokens(judge))
    return Call(judge, usage, judge.worst_case(longest), SHARE_LEFT_BY_RULES if by_rules_first else 1.0)


def _billed_per_estimated(party: Party, shapes: dict[str, Shape], seen: Seen) -> float:
    known = [name for name in seen.inputs if name in shapes]
    estimated = sum(party.provider.estimate(shapes[name]).expected for name in known)
    return sum(seen.inputs[name] for name in known) / estimated if estimated else 1.0


def _usage_seen(spec: RunSpec, study: Study) -> dict[str, Seen]:
    seen = {"model": Seen(), "judge": Seen()}
    for record in read_records(spec.path):
        if record["type"] == "reply":
            role = seen["model"]
        elif record["type"] == "verdict" and record["grader"] == study.judging.grading["grader"]:
            role = seen["judge"]
        else:
            continue
        if usage := record.get("usage"):
            role.inputs[record["question"]] = usage.get("input", 0)
            role.outputs.append(usage.get("output", 0))
            role.latencies.append(record.get("latency", 0))
    return seen
