"""Whether a failed attempt may have been served. A budget counts the worst case of one that may."""

from dataclasses import replace

from asynceval.core.reply import Failure

INSTANT_SECONDS = 0.25
"""An error that follows the request's last byte sooner than this left a model no time to begin."""
GAVE_UP_STATUSES = (408, 499)


def with_doubt(failure: Failure, status: int | None, waited: float) -> Failure:
    """`status` is the response's, if one came, and `waited` the seconds since the request left.

    A broken connection and an unreadable success are already marked. A refusal (4xx) is never served.
    Any other error may be a gateway's, sent while the model behind it goes on working and bills.
    """
    refused = status is None or (300 <= status < 500 and status not in GAVE_UP_STATUSES)
    known = failure.usage is not None or failure.cost is not None
    return failure if refused or known or waited < INSTANT_SECONDS else replace(failure, maybe_billed=True)
