import asyncio
from collections import Counter

import pytest

from asynceval.core.errors import RunStopped
from asynceval.core.settings import Model
from asynceval.pool.batch_queue import BatchQueue
from benchmarks.quota_virtual import now
from tests.pool.support import virtual

STATED = "Enqueued token limit reached for m in organization org-1. Limit: 10,000 enqueued tokens."
HOUR = 3600


class Host:
    """Its queue holds `room` requests, which we estimate at 100 tokens each unless `size` says otherwise."""

    def __init__(self, message, room=100, seconds=60, others=lambda: 0, size=lambda number: 100):
        self.size = size
        self.message, self.room, self.seconds, self.others = message, room, seconds, others
        self.uploads, self.accepted, self.refused, self.notices, self.queued = Counter(), [], [], [], 0

    async def send(self, batches=1, requests=1000, **settings):
        queue = BatchQueue(Model(name="openai/m", **settings), 30, self.notices.append)
        await asyncio.gather(*(self._send(queue, range(n, requests, batches)) for n in range(batches)))
        assert sum(self.accepted) == requests

    async def _send(self, queue, left):
        while left:
            async with queue.turn(list(map(self.size, left))) as turn:
                self.uploads.update(left[: turn.count])
                if self.queued + self.others() + turn.count > self.room:
                    self.refused.append(turn.count)
                    await asyncio.sleep(5)
                    turn.refusal = self.message
                else:
                    self.accepted.append(turn.count)
                    self.queued += turn.count
                    await asyncio.sleep(self.seconds)
                    self.queued -= turn.count
                    left = left[turn.count :]


@pytest.mark.parametrize("batches", [1, 4, 10, 50])
@pytest.mark.parametrize(
    "message", [STATED, "It has passed the configured limit of 10K.", "Limit: 100 enqueued requests."]
)
@virtual
async def test_a_stated_limit_is_used_and_nothing_is_uploaded_a_third_time(message, batches):
    host = Host(message, seconds=HOUR)
    await host.send(batches)
    assert (max(host.uploads.values()), len(host.notices)) == (2, 1)
    assert now() < (19.1 if batches == 10 else 13.1) * HOUR  # A batch of 100 goes as 85 and 15.


@pytest.mark.parametrize("batches", [1, 10])
@virtual
async def test_an_unstated_tenth_of_the_run_needs_no_third_upload(batches):
    host = Host("The queue is full.")
    await host.send(batches)
    assert max(host.uploads.values()) == 2


@virtual
async def test_requests_of_mixed_sizes_fit_a_queue_that_counts_them_alike():
    host = Host("The queue is full.", room=10, size=lambda number: 20 if number % 50 < 25 else 180)
    await host.send(requests=100)
    assert (max(host.uploads.values()), len(host.notices)) == (2, 1)


@virtual
async def test_slow_batches_grow_again_after_too_deep_a_cut():
    host = Host("The queue is full.", room=300, seconds=HOUR)
    await host.send()
    assert (host.accepted, host.refused) == ([83, 166, 166, 166, 166, 166, 87], [1000, 332])


@virtual
async def test_a_host_that_counts_more_tokens_than_we_estimate_still_gets_batches_that_fit():
    host = Host(STATED, room=30)
    await host.send()
    assert (max(host.accepted), len(host.refused)) == (28, 3)


@pytest.mark.parametrize("message", [STATED, "The queue is full."])
@pytest.mark.parametrize("since", [-1, 200])
@virtual
async def test_a_queue_that_others_fill_is_waited_for_and_batches_keep_their_size(message, since):
    host = Host(message, others=lambda: 100 * (since < now() < 3 * HOUR))
    await host.send(patience=4 * HOUR)
    assert (len(host.accepted) <= 14, sum(host.refused[2:]) < 1100) == (True, True)
    assert "Other batches fill the queue" in host.notices[-1]


@pytest.mark.parametrize(
    ("message", "named", "seconds"),
    [(STATED, "no room even for one request.*--patience", 700), ("Limit: 50 enqueued tokens.", "larger", 15)],
)
@virtual
async def test_a_queue_without_room_stops_the_run(message, named, seconds):
    with pytest.raises(RunStopped, match=named):
        await Host(message, room=0).send()
    assert now() < seconds
