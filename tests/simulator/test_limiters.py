import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.simulator.limiters import LIMITERS, Quota, Refusal


@pytest.mark.parametrize(
    ("kind", "wait"), [("token-bucket", 6), ("fixed-window", 15), ("sliding-window", 60)]
)
def test_each_kind_frees_a_spent_quota_in_its_own_way(kind, wait):
    quota = Quota(kind, {"requests": 10})
    assert [quota.admit({"requests": 1}, 45) for _ in range(10)] == [None] * 10
    assert quota.admit({"requests": 1}, 45) == Refusal("requests", wait)
    assert quota.admit({"requests": 1}, 45 + wait - 0.01) is not None
    assert quota.admit({"requests": 1}, 45 + wait) is None


@pytest.mark.parametrize("kind", LIMITERS)
def test_a_refusal_takes_nothing_and_an_oversized_request_never_fits(kind):
    quota = Quota(kind, {"requests": 10, "tokens": 100, "output": None})
    assert quota.admit({"requests": 1, "tokens": 101}, 0) == Refusal("tokens", math.inf)
    assert quota.limiters["requests"].remaining(0) == 10


@pytest.mark.parametrize("kind", LIMITERS)
def test_limits_can_change_while_in_use(kind):
    quota = Quota(kind, {"requests": 10})
    quota.take({"requests": 1}, 0)
    quota.set_limit("requests", 5, 0)
    admitted = sum(quota.admit({"requests": 1}, 0) is None for _ in range(10))
    assert admitted == (5 if kind == "token-bucket" else 4)
    quota.set_limit("requests", None, 0)
    assert quota.admit({"requests": 1000}, 0) is None


@pytest.mark.parametrize("kind", LIMITERS)
@given(amounts=st.lists(st.integers(1, 100), min_size=1, max_size=40))
def test_the_advised_wait_is_enough_and_the_rate_holds(kind, amounts):
    quota, now = Quota(kind, {"tokens": 100}), 0.0
    for amount in amounts:
        if refusal := quota.admit({"tokens": amount}, now):
            now += refusal.wait
            assert quota.admit({"tokens": amount}, now) is None
    assert sum(amounts) <= 100 * (1 + now / 60) + 0.01
