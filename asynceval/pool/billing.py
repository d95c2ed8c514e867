"""Whether a failed attempt may have been served. A budget counts the worst case of one that may."""

from dataclasses import replace

from asynceval.core.reply import Failure

INSTANT_SECONDS = (0.075, 0.25)
"""An error that follows the request's last byte by less than the first is a refusal, whatever the model."""
SHARE_OF_A_REPLY = 1 / 3
GAVE_UP_STATUSES = (408, 499)


class Doubt:
    """Judges a host's errors by its own speed: what is instant for a slow model is work for a quick one."""

    def __init__(self) -> None:
        self._quickest_reply: float | None = None

    def answered(self, waited: float) -> None:
        self._quickest_reply = min(waited, self._quickest_reply or waited)

    def marked(self, failure: Failure, status: int | None, waited: float) -> Failure:
        """`status` is the response's, if one came, and `waited` the seconds since the request left.

        A broken connection and an unreadable success are already marked. A refusal (4xx) is never served.
        Any other error may be a gateway's, sent while the model behind it goes on working and bills.
        """
        refused = status is None or (300 <= status < 500 and status not in GAVE_UP_STATUSES)
        known = failure.usage is not None or failure.cost is not None
        least, most = INSTANT_SECONDS
        instant = waited < max(least, min(most, SHARE_OF_A_REPLY * (self._quickest_reply or 0)))
        return failure if refused or known or instant else replace(failure, maybe_billed=True)
