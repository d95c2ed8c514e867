"""Providers that fail some requests, go down, or send too much."""

import asyncio
import json
import time
from collections import Counter

from asynceval.simulator.settings import FAULTS
from benchmarks.faults.books import JUDGE, Journal, purchases
from benchmarks.faults.process import Ending
from benchmarks.faults.stage import (
    BAD_INPUT,
    BATCH_PROVIDERS,
    COMPLETE,
    INCOMPLETE,
    MODELS,
    Campaign,
    Stage,
    for_both,
)
from benchmarks.faults.verdicts import expect

FAULT_RATE = 0.3
_MOST_INVOCATIONS = 3


async def faults(campaign: Campaign) -> str:
    """A hang or a drip outlasts the time-out tenfold, so only the client can end it."""
    timeout = 0.5 if campaign.quick else 3
    providers = list(MODELS)[:1] if campaign.quick else list(MODELS)
    met: Counter[str] = Counter()
    requests = reruns = 0
    for provider in providers:
        settings = {"fault_rate": FAULT_RATE, "hang_seconds": 10 * timeout, "latency": 0.02}
        async with campaign.stage(provider=provider, **settings) as stage:
            reruns += await _run_until_complete(stage, **for_both(timeout=timeout))
            met.update(stage.ledger.totals()["faults"])
            requests += len(stage.ledger)
    expect(campaign.quick or met.keys() == set(FAULTS), f"never met: {set(FAULTS) - met.keys()}")
    return (
        f"{met.total()} of {requests:,} requests met a fault, of {len(met)} kinds, over {len(providers)} "
        f"protocols; reruns: {reruns}"
    )


async def batch_faults(campaign: Campaign) -> str:
    providers = BATCH_PROVIDERS[:1] if campaign.quick else BATCH_PROVIDERS
    settings = {"fault_rate": FAULT_RATE, "control_fault_rate": FAULT_RATE, "batch_expiry_rate": 0.1}
    batches = reruns = 0
    for provider in providers:
        async with campaign.stage(provider=provider, **settings) as stage:
            reruns += await _run_until_complete(stage, batch=True, batch_poll=0.1)
            twice = [item for item, count in purchases(stage.ledger).items() if count > 1]
            expect(not twice, f"{provider}: {len(twice)} bought twice, such as {twice[:3]}")
            batches += len({entry.batch for entry in stage.ledger} - {None})
    return f"{batches} batches over {len(providers)} protocols; nothing bought twice; reruns: {reruns}"


async def _run_until_complete(stage: Stage, **options: object) -> int:
    """A request can meet a fault on each of its attempts. Returns how many reruns that took."""
    for reruns in range(_MOST_INVOCATIONS):
        ending = await stage.run(**options)
        if ending.status == COMPLETE or reruns == _MOST_INVOCATIONS - 1:
            break
        ending.expect(INCOMPLETE)
        _expect_only_verdicts_scored(stage, ending)
    await stage.expect_undisturbed(ending)
    return reruns


async def outage(campaign: Campaign) -> str:
    """First every request gets a 503, then nothing listens on the port. One process sees it through."""
    seconds = 2 if campaign.quick else 180
    async with campaign.stage() as stage:
        run, simulator = stage.start(), stage.simulator
        await run.underway()
        simulator.configure(down=True)
        await asyncio.sleep(seconds / 2)
        await simulator.__aexit__()
        await asyncio.sleep(seconds / 2)
        simulator.configure(down=False)
        await simulator.__aenter__()
        back, refused = time.monotonic(), sum(entry.error == "outage" for entry in stage.ledger)
        before = len(stage.ledger)
        await run.reach(lambda: len(stage.ledger) > before)
        delay = time.monotonic() - back
        await stage.expect_undisturbed(await run.end())
    return f"down for {seconds} s; {refused} requests met a 503; sending again {delay:.0f} s after its end"


async def endless_outage(campaign: Campaign) -> str:
    patience = 1 if campaign.quick else 20
    async with campaign.stage() as stage:
        run = stage.start(**for_both(patience=patience))
        await run.underway()
        stage.simulator.configure(down=True)
        began = time.monotonic()
        ending = await run.end()
        waited = time.monotonic() - began
        ending.expect(INCOMPLETE, "patience")
        _expect_only_verdicts_scored(stage, ending)
        stage.simulator.configure(down=False)
        await stage.finish()
    return f"with --patience {patience} it stopped after {waited:.0f} s, and the rerun finished"


async def judge_down(campaign: Campaign) -> str:
    async with campaign.stage() as stage:
        stage.simulator.configure(JUDGE, down=True)
        (await stage.run(judge_patience=1)).expect(INCOMPLETE, "judge")
        expect(not stage.ledger.billed(), "replies were bought although the judge had never worked")

        stage.simulator.configure(JUDGE, down=False)
        run = stage.start(judge_patience=2 if campaign.quick else 20)
        await run.underway()
        stage.simulator.configure(JUDGE, down=True)
        ending = await run.end()
        ending.expect(INCOMPLETE, JUDGE)
        _expect_only_verdicts_scored(stage, ending)
        replies = sum(role == "model" for role, _ in Journal(stage.journal).kept)

        stage.simulator.configure(JUDGE, down=False)
        roles = Counter(role for role, _ in await stage.finish())
    return (
        f"down from the start: nothing bought; down midway: {replies} of {len(stage.rows)} replies kept, and "
        f"the rerun bought {roles['model']} replies and {roles['judge']} verdicts"
    )


async def oversized_reply(campaign: Campaign) -> str:
    async with campaign.stage(1, latency=0) as stage:
        stage.simulator.configure(MODELS[stage.provider], reply="word " * 8_000_000)
        ending = await stage.start(max_output_tokens=20_000_000).end(abrupt=True)
        ending.expect(INCOMPLETE)
        expect("32 MB" in ending.messages + ending.output, f"the limit is not named:\n{ending.messages}")
        expect(purchases(stage.ledger).total() == 1, "it was asked again")
        expect(json.loads(ending.output)["counts"]["failed"] == 1, "the question does not count as failed")
    return "a reply of 40 MB failed its question, and was not asked for again"


async def oversized_questions(campaign: Campaign) -> str:
    async with campaign.stage() as stage:
        with stage.data.open("ab") as file:
            file.truncate(2_000_000_000)  # Sparse: it takes no room.
        began = time.monotonic()
        (await stage.run()).expect(BAD_INPUT, stage.data.name, "500 MB")
        seconds = time.monotonic() - began
        expect(not len(stage.ledger) and not stage.out.exists(), "it sent a request or left a folder")
    return f"a file of 2 GB was refused in {seconds:.1f} s"


def _expect_only_verdicts_scored(stage: Stage, ending: Ending) -> None:
    """A fault must not count as a wrong answer."""
    kept, card = Journal(stage.journal).kept, json.loads(ending.output)
    graded = sum(("model" if "options" in row else "judge", row["id"]) in kept for row in stage.rows)
    scored = card["counts"]["scored"]
    expect(scored <= graded, f"{scored} questions are scored, and only {graded} were graded")
    expect(not card["complete"] and not card["unusable"], f"complete, or with unusable {card['unusable']}")
