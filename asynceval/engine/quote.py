"""`asynceval plan`: requests, tokens, dollars, time and precision, before anything is sent."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import TypedDict

from asynceval.core.errors import RunStopped
from asynceval.engine.composer import Composer
from asynceval.engine.evaluate import evaluate, media_library
from asynceval.engine.forecast import Call, Forecast, Seen, forecast
from asynceval.engine.party import Party
from asynceval.engine.runner import Runner
from asynceval.engine.study import Study
from asynceval.scoring.clusters import count_clusters
from asynceval.scoring.planning import detectable_difference, expected_margin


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
    path: str
    answered: int
    spent_usd: float
    parties: list[PartyQuote]
    unreadable: dict[str, str]
    deviations: list[str]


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
    """The worst case of the dearest question or group. A budget must have room for it to admit it."""
    batch_rounds: int | None
    margin_full_benchmark: float | None
    margin_new_videos: float | None
    detectable_difference: float | None
    notes: list[str]


async def quote(study: Study) -> Quote:
    config, selection = study.config, study.selection
    async with media_library(config) as media:
        forecasts = [
            await forecast(study, spec, Composer(study.task, spec.viewing, spec.party, media))
            for spec in study.specs
        ]
    by_unit = [[call for one in forecasts for call in one.units[i]] for i in range(len(selection.units))]
    count, rounds = len(by_unit), 1
    if config.budget is not None:
        spent = study.spent_by_other_runs() + sum(one.spent for one in forecasts)
        count, rounds = _stretch(config.budget - spent, by_unit)
    questions = [question for unit in selection.units[:count] for question in unit]
    clusters = count_clusters(questions)
    margins = (
        expected_margin(len(questions), count, selection.population["units"], clusters) if count else None
    )
    return {
        "title": selection.dataset.layout["title"],
        "questions": sum(map(len, selection.units)),
        "population": selection.population["questions"],
        "runs": [_run_quote(study, one) for one in forecasts],
        "usd": _dollars([call for calls in by_unit for call in calls]),
        "budget": config.budget,
        "affordable": None if config.budget is None else len(questions),
        "largest_unit_usd": max(sum(call.worst or 0 for call in calls) for calls in by_unit),
        "batch_rounds": rounds if config.batch else None,
        "margin_full_benchmark": margins[0] if margins else None,
        "margin_new_videos": margins[1] if margins else None,
        "detectable_difference": detectable_difference(len(questions), clusters, count) if count else None,
        "notes": selection.dataset.notes,
    }


async def probe(study: Study, runner: Runner) -> None:
    """Sends one question to each endpoint. The replies stay in the run's folder."""
    judge = study.judging.judge
    parties = [spec.party for spec in study.specs] + ([judge] if judge else [])
    for index in range(max(len(party.model.members) for party in parties)):
        narrowed = replace(
            study,
            specs=[replace(spec, party=spec.party.at_endpoint(index)) for spec in study.specs],
            judging=replace(study.judging, judge=judge and judge.at_endpoint(index)),
        )
        await evaluate(narrowed, runner, limit=1)
        for stop in runner.stops:
            if stop["reason"] in ("error", "budget"):
                raise RunStopped(stop["message"])


def _stretch(money: float, units: Sequence[Sequence[Call]]) -> tuple[int, int]:
    """How many units the money covers, and in how many rounds of reserving and settling."""
    held = due = 0.0
    rounds = 0
    for index, calls in enumerate(units):
        worst = sum(call.worst or 0 for call in calls)
        if calls and (held + worst > money or not rounds):
            money, held, due = money - due, 0.0, 0.0
            if worst > money:
                return index, rounds
            rounds += 1
        held += worst
        due += sum(call.cost() or 0 for call in calls)
    return len(units), rounds


def _dollars(calls: Sequence[Call]) -> Dollars | None:
    if any(call.party.tariff is None for call in calls):
        return None
    return {
        "expected": sum(call.cost() or 0 for call in calls),
        "expected_uncached": sum(call.cost(cached=False) or 0 for call in calls),
        "worst_cached": sum((call.worst or 0) - call.saved_by_cache for call in calls),
        "worst": sum(call.worst or 0 for call in calls),
    }


def _run_quote(study: Study, one: Forecast) -> RunQuote:
    calls = [call for unit in one.units for call in unit]
    return {
        "label": one.spec.identity.label,
        "path": str(one.spec.path),
        "answered": one.answered,
        "spent_usd": one.spent,
        "parties": [
            _party_quote(party, [call for call in calls if call.party is party], one.seen[party.role])
            for party in (one.spec.party, study.judging.judge)
            if party
        ],
        "unreadable": one.unreadable,
        "deviations": one.spec.deviations,
    }


def _party_quote(party: Party, calls: Sequence[Call], seen: Seen) -> PartyQuote:
    seconds = {} if party.batch else _seconds_by_limit(party, calls, seen)
    binding = max(seconds, key=seconds.__getitem__, default=None)
    return {
        "role": party.role,
        "name": party.model.name,
        "requests": math.ceil(round(sum(call.chance for call in calls), 6)),
        "input_tokens": round(sum(call.chance * call.usage.input for call in calls)),
        "cached_tokens": sum(call.usage.cached for call in calls),
        "output_tokens": round(sum(call.chance * call.usage.output for call in calls)),
        "usd": _dollars(calls) if party.tariff else None,
        "seconds": seconds[binding] if binding else None,
        "bound_by": binding,
        "from_usage": len(seen.outputs),
    }


def _seconds_by_limit(party: Party, calls: Sequence[Call], seen: Seen) -> dict[str, float]:
    rules, quota = party.provider.quota_rules, party.quota

    def counted_input(call: Call) -> int:
        tokens = call.usage.input - (0 if rules.counts_cached_input else call.usage.cached)
        return max(tokens, party.model.max_output_tokens if rules.counts_output_cap else 0)

    requests = sum(call.chance for call in calls)
    used = {
        "rpm": requests,
        "tpm": sum(call.chance * counted_input(call) for call in calls),
        "output_tpm": sum(call.chance * call.usage.output for call in calls),
    }
    seconds = {name: 60 * amount / quota[name] for name, amount in used.items() if name in quota}
    if requests > quota.get("rpd", math.inf):
        seconds["rpd"] = 86_400 * (math.ceil(requests / quota["rpd"]) - 1)
    bounds = [member.concurrency or 0 for member in party.model.members]
    if seen.latencies and all(bounds):
        seconds["concurrency"] = requests * fmean(seen.latencies) / sum(bounds)
    return seconds
