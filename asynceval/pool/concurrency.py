"""How many requests an endpoint gets at once when the user has not said. Pure."""

START = 16
START_WITH_QUOTA = 64
MOST = 1024
QUEUEING = 1.4
"""If doubling the requests makes each this much slower, the server is only queueing them."""
ROUNDS_AT_REST = 8


class Concurrency:
    """Doubles the limit while it is what holds requests back and the server keeps up."""

    def __init__(self, given: int | None, paced: bool) -> None:
        self.limit = given or (START_WITH_QUOTA if paced else START)
        self.held_back = False
        """Set when a request waits for nothing but a free slot."""
        self.most = given or MOST
        self.given = given
        self._target = self.limit
        self._round_began = 0.0
        self._ended = self._timeouts = self._rest = 0
        self._seconds = 0.0
        self._latency_before_doubling: float | None = None

    def cap(self, most: int) -> None:
        self.most = min(self.most, most)
        self.limit, self._target = min(self.limit, most), min(self._target, most)

    def ended(self, sent_at: float, now: float, *, timed_out: bool = False) -> None:
        if self.given:
            return
        if self.limit < self._target:
            self.limit += 1
        if sent_at < self._round_began:
            return
        self._ended += 1
        self._timeouts += timed_out
        self._seconds += now - sent_at
        if self._ended >= max(self._target, 4):
            self._adjust(self._seconds / self._ended)
            self._round_began, self._ended, self._timeouts, self._seconds = now, 0, 0, 0.0
            self.held_back = False

    def _adjust(self, latency: float) -> None:
        before, self._latency_before_doubling = self._latency_before_doubling, None
        if self._timeouts * 4 > self._ended or (before is not None and latency > before * QUEUEING):
            self.limit = self._target = max(1, self._target // 2)
            self._rest = ROUNDS_AT_REST
        elif self._rest:
            self._rest -= 1
        elif self.held_back and self._target < self.most:
            self._target = min(self.most, self._target * 2)
            self._latency_before_doubling = latency
