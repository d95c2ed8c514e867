"""The quick form of the fault campaign, and proof that its audit can fail."""

import sys

import pytest

from benchmarks.faults.books import JUDGE
from benchmarks.faults.scenarios import SCENARIOS
from benchmarks.faults.stage import COMPLETE, Campaign
from benchmarks.faults.verdicts import Broken, Skipped

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="the campaign sends POSIX signals"),
]


@pytest.fixture(scope="module")
def campaign():
    """Shared, so that the undisturbed run is made once."""
    return Campaign(quick=True)


@pytest.mark.parametrize("name", SCENARIOS)
async def test_scenario(campaign, name):
    try:
        await SCENARIOS[name](campaign)
    except Skipped as reason:
        pytest.skip(str(reason))


async def test_the_audit_notices_replies_that_are_bought_again(campaign):
    async with campaign.stage(6, latency=0) as stage:
        (await stage.run()).expect(COMPLETE)
        with pytest.raises(Broken, match="bought again"):
            await stage.run(out=stage.folder / "forgetful")


async def test_the_audit_notices_replies_that_miss_the_journal(campaign):
    async with campaign.stage(6, latency=0) as stage:
        with pytest.raises(Broken, match="not journalled"):
            await stage.run(out=stage.folder / "elsewhere")


async def test_the_audit_notices_a_bill_above_the_count(campaign):
    async with campaign.stage(6, latency=0) as stage:
        with pytest.raises(Broken, match="billed"):
            await stage.run(price="1,3.9")


async def test_the_audit_notices_other_scores_and_other_frames(campaign):
    async with campaign.stage(latency=0) as stage:
        stage.simulator.configure(JUDGE, reply='{"score": 0}')
        with pytest.raises(Broken, match="undisturbed it is"):
            await stage.finish()
    async with campaign.stage(latency=0) as stage:
        with pytest.raises(Broken, match="prompts differ"):
            await stage.finish(quality=84)


@pytest.mark.skipif(sys.platform != "linux", reason="open files are counted in /proc")
async def test_a_short_soak_keeps_files_and_sockets_flat():
    from benchmarks import soak

    run = await soak.measure(5000)
    for name, (value, most) in soak.handle_bounds(run).items():
        assert value <= most, name
