"""SIGTERM, Ctrl-C, a lost terminal, and a second process on the same folder."""

import asyncio
import signal
import time

from benchmarks.faults.books import Journal, purchases
from benchmarks.faults.process import as_flags
from benchmarks.faults.stage import BAD_INPUT, COMPLETE, INTERRUPTED, Campaign, Run, Stage
from benchmarks.faults.verdicts import expect

_FOREVER = 3600


async def sigterm(campaign: Campaign) -> str:
    return await _stop_gently(campaign, signal.SIGTERM)


async def ctrl_c(campaign: Campaign) -> str:
    return await _stop_gently(campaign, signal.SIGINT)


async def sighup(campaign: Campaign) -> str:
    before = signal.signal(signal.SIGHUP, lambda *_: None)  # Under nohup, a child would inherit "ignore".
    try:
        return await _stop_gently(campaign, signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)


async def closed_pipe(campaign: Campaign) -> str:
    """Ctrl-C on `asynceval run ... 2>&1 | tee log` ends tee first."""
    return await _stop_gently(campaign, signal.SIGINT, piped=True)


async def _stop_gently(campaign: Campaign, number: int, *, piped: bool = False) -> str:
    async with campaign.stage() as stage:
        run = stage.start(piped=piped)
        await _slow_down(stage, run, 1 if campaign.quick else 3)
        in_flight = stage.ledger.in_flight
        if run.child.stderr:
            run.child.stderr.close()
        run.child.send_signal(number)
        (await run.end()).expect(INTERRUPTED, "" if piped else "same command")
        lost = purchases(stage.ledger).keys() - Journal(stage.journal).kept
        expect(not lost, f"{len(lost)} requests in flight were not waited for")
        stage.simulator.configure(latency=0)
        await stage.finish()
    return f"the {in_flight} requests in flight were kept, and the rerun bought nothing twice"


async def sigterm_while_hung(campaign: Campaign) -> str:
    return await _stop_while_hung(campaign, [signal.SIGTERM], within=30)


async def ctrl_c_twice(campaign: Campaign) -> str:
    return await _stop_while_hung(campaign, [signal.SIGINT, signal.SIGINT], within=15)


async def _stop_while_hung(campaign: Campaign, numbers: list[int], within: float) -> str:
    async with campaign.stage() as stage:
        run = stage.start()
        await _slow_down(stage, run, _FOREVER)
        for number in numbers:
            await asyncio.sleep(0.5)
            expect(run.alive, "it did not wait for the requests in flight")
            run.child.send_signal(number)
        began = time.monotonic()
        ending = await run.end(within)
        seconds = time.monotonic() - began
        ending.expect(INTERRUPTED, "same command")
        in_flight = stage.ledger.in_flight
        stage.simulator.configure(latency=0)
        await stage.finish()
        bought = purchases(stage.ledger)
        repeated = bought.total() - len(bought)
        expect(repeated <= in_flight, f"{repeated} were bought again, and {in_flight} were in flight")
    return f"stopped {seconds:.1f} s after the last signal; {repeated} hung requests were asked again"


async def second_process(campaign: Campaign) -> str:
    async with campaign.stage() as stage:
        first = stage.start()
        await first.underway()
        first.child.send_signal(signal.SIGSTOP)  # So that it outlasts the others on a machine of any speed.
        second = stage.command("run", "custom", *as_flags(stage.options()))
        reader = stage.command("score", str(stage.out))
        (await second.end()).expect(BAD_INPUT, "Another asynceval", str(stage.out))
        score = await reader.end()
        expect("Accuracy" in score.output, f"a running folder cannot be scored:\n{score.messages}")
        first.child.send_signal(signal.SIGCONT)
        ending = await first.end()
        ending.expect(COMPLETE)
        await stage.expect_undisturbed(ending)
    return "the second was refused, `score` worked, and the first finished"


async def _slow_down(stage: Stage, run: Run, latency: float) -> None:
    """Returns once some replies have come, and a slow request is in flight."""
    await run.underway()
    stage.simulator.configure(latency=latency)
    await run.underway(len(run.entries) + 4)
