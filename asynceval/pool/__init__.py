"""Endpoints, quotas, concurrency and retries. The only part that opens a connection to a provider."""

from asynceval.pool.inquiry import Attempts
from asynceval.pool.pool import Pool
from asynceval.pool.pools import Pools

__all__ = ["Attempts", "Pool", "Pools"]
