"""Hosts that bill more than they show, each under a budget that binds. The audit compares the books."""

from typing import Any

from benchmarks.faults.stage import INCOMPLETE, Campaign, for_both
from benchmarks.faults.verdicts import expect

_SLOW = {"latency": 0.8, "jitter": 0.5}
"""An error that comes at once is taken to be unserved, so these faults follow real work."""
_LOW_CAP = for_both(max_output_tokens=600)
_HOSTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "a gateway gives up": (_SLOW | {"gateway_seconds": 0.9}, {}),
    "faulty successes": (_SLOW | {"fault_rate": 0.3, "faults": "bad-finish,no-answer,late-error"}, {}),
    "broken questions": ({"broken_rate": 0.1}, for_both(max_attempts=2)),
    "no usage": ({"report_usage": False}, {}),
    "a dearer tier": ({"tier": "priority"}, {}),
    "reasoning beyond the cap": ({"output_cap": "answer-only"}, _LOW_CAP),
    "the cap ignored": ({"output_cap": "ignored"}, _LOW_CAP),
    "a cut that is not reported": ({"output_cap": "unreported"}, {}),
    "late batch output": ({"batch_late_polls": 3}, {"batch": True, "batch_poll": 0.1}),
}
"""The simulator's settings, and the run's."""


async def money_faults(campaign: Campaign) -> str:
    billed, counted = [], []
    for name, (host, options) in _HOSTS.items():
        async with campaign.stage(**host) as stage:
            budget = round((await stage.undisturbed()).cost * (0.25 if "batch" in options else 0.5), 6)
            try:
                (await stage.run(budget=budget, **options)).expect(INCOMPLETE, "--budget")
                # In the quick form, one question can cost over a tenth of the cap.
                expect(campaign.quick or stage.accounted >= 0.9 * budget, "under 90% of the cap was used")
            except AssertionError as error:
                error.args = (f"{name}: {error}",)
                raise
            billed.append(stage.ledger.cost / budget)
            counted.append(stage.accounted / budget)
    return (
        f"{len(_HOSTS)} hosts; the bill reached at most {max(billed):.1%} of the cap, and the count at "
        f"least {min(counted):.1%}"
    )
