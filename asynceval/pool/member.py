"""One address and key of a pool, and what each outcome does to it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from asynceval.core.reply import Action, Cause, Failure
from asynceval.core.settings import Endpoint, Model
from asynceval.core.text import counted, duration
from asynceval.pool.account import Account
from asynceval.pool.concurrency import Concurrency
from asynceval.pool.daily import next_reset
from asynceval.pool.health import Health, unreachable
from asynceval.pool.quota import Charge, Cost
from asynceval.pool.redaction import public_url
from asynceval.pool.retries import Tries, backoff, believable_hint
from asynceval.pool.uploads import Uploads
from asynceval.providers.base import Access

SENDING_BYTES = 128 * 2**20
"""The bodies being sent to one endpoint at any moment. A larger one goes alone."""
DAILY_PROBE_SECONDS = 900.0
RATE_LIMITS_PER_QUESTION = 30


@dataclass(slots=True)
class Slot:
    """Leave to send one request."""

    member: "Member"
    charge: Charge
    serial: int
    unsent_bytes: int


class Member:
    def __init__(
        self,
        model: Model,
        endpoint: Endpoint,
        access: Access,
        account: Account,
        uploads: Uploads,
        day_zone: str,
        notify: Callable[[str], None],
    ) -> None:
        self.access = access
        self.account = account
        self.quota = account.quota
        self.uploads = uploads
        self.health = Health(model.patience)
        self.concurrency = Concurrency(endpoint.concurrency, paced=bool(self.quota.limits))
        self.in_flight = 0
        self.pinned = 0
        """Requests that are waiting for this member because their videos are uploaded to it."""
        self.sending_bytes = 0
        self.retired: str | None = None
        """Why it can no longer be used, and the fix."""
        self.name = f"{model.name} at {public_url(access.base_url)}"
        if access.key and access.key_env:
            self.name += f" (key in {access.key_env})"
        self._model = model
        self._day_zone = day_zone
        self._notify = notify
        self._closed_until = -math.inf
        self._daily_probes = 0

    def opens_at(self) -> float:
        """When it takes its next request, quota apart."""
        return math.inf if self.retired else max(self._closed_until, self.health.probe_at)

    def has_room(self, size: int) -> bool:
        if self.in_flight >= self.concurrency.limit:
            self.concurrency.held_back = True
            return False
        return not self.sending_bytes or self.sending_bytes + size <= SENDING_BYTES

    def admit(self, cost: Cost, size: int, now: float) -> Slot | None:
        """None if the day's requests are spent."""
        daily = self.account.daily
        if daily and not daily.take(time.time()):
            cause = f"The daily quota of {counted(daily.limit, 'request')} is spent."
            self._spent_for_today(cause, now)
            return None
        self.in_flight += 1
        self.sending_bytes += size
        return Slot(self, self.quota.charge(cost, now), self.health.sent(now), size)

    def succeeded(self, slot: Slot, now: float) -> None:
        was_down = self.health.down_since is not None
        self.health.succeeded(slot.serial)
        self.concurrency.ended(slot.charge.time, now)
        if now >= self._closed_until:
            self._daily_probes = 0
        if was_down and self.health.down_since is None:
            self._notify(f"{self.name} is answering again.")

    def rate_limited(self, slot: Slot, failure: Failure, tries: Tries, now: float) -> None:
        self.health.passed_over(slot.serial)
        pause = self.quota.rejected(slot.charge, believable_hint(failure), now)
        if pause.end - pause.closed_since > self._model.patience:
            self._retire(
                f"It stays rate-limited for longer than {duration(self._model.patience)}: {failure.message} "
                "Check the account's limits, or raise `patience`."
            )
        # A request that is refused again lets others go first, in case it alone is the trouble.
        tries.excuse(pause.end - now + backoff(tries.excused) if tries.excused else 0)
        tries.refusals += pause.closed_since == now
        if tries.refusals > RATE_LIMITS_PER_QUESTION:
            tries.strike(failure)

    def failed(self, serial: int, failure: Failure, tries: Tries, now: float) -> None:
        if failure.action is Action.STOP:
            self.stop(failure, now)
            tries.excuse(0)
        elif failure.action is Action.FAIL:
            tries.give_up()
            if self.health.refuses_everything(serial, failure, tries):
                self._retire(f"The first requests all failed alike: {failure.message}")
        else:
            self._faulted(serial, failure, tries, now)

    def stop(self, failure: Failure, now: float) -> None:
        if failure.cause is Cause.DAILY_QUOTA:
            # The provider's day may not end when we think it does, and a refused probe is free.
            probe = backoff(self._daily_probes + 3, DAILY_PROBE_SECONDS)
            self._spent_for_today(failure.message, now, probe, failure.retry_after)
        else:
            self._retire(self.explain(failure))

    def explain(self, failure: Failure) -> str:
        fix = {
            Cause.AUTH: f"Check the key in {self.access.key_env or 'the variable that `api_key_env` names'}.",
            Cause.BILLING: "Check the account's billing: its credit or spending limit.",
            Cause.MODEL: "Check the model's name and the base URL.",
        }.get(failure.cause, "")
        return f"{failure.message} {fix}".strip()

    def _faulted(self, serial: int, failure: Failure, tries: Tries, now: float) -> None:
        tries.faults += 1
        was_down = self.health.down_since is not None
        if not self.health.failed(serial, failure, tries, now):
            tries.strike(failure)
            return
        tries.strikes = 0
        tries.excuse(0)
        patience = duration(self._model.patience)
        if not self.health.out_of_patience(now):
            if not was_down and self.health.served:
                self._notify(f"{self.name} seems down; probing for up to {patience}. {failure.message}")
        elif not self.health.never_worked:
            self._retire(
                f"It has been down for {patience}: {failure.message} Try later, or raise `patience`."
            )
        elif unreachable(failure):
            self._retire(f"{failure.message} Check the base URL, and that the server is running.")
        else:
            self._retire(f"The first requests all failed alike: {failure.message}")

    def _spent_for_today(
        self, cause: str, now: float, longest_wait: float = math.inf, hint: float | None = None
    ) -> None:
        today = time.time()
        seconds = hint if hint and 0 < hint <= 86_400 else next_reset(today, self._day_zone) - today
        resets = f"It should reset in {duration(seconds)}."
        if not self._model.wait_for_reset:
            self._retire(f"{cause} {resets} Continue then, or add --wait-for-reset.")
        elif self._closed_until <= now:
            self._closed_until = now + min(seconds + 1, longest_wait)
            if not self._daily_probes:
                self._notify(f"{self.name}: {cause} {resets} Waiting.")
            self._daily_probes += 1

    def _retire(self, reason: str) -> None:
        self.retired = self.retired or f"{self.name}: {reason}"
