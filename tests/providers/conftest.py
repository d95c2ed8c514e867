import pytest

from tests.providers.support import Recorder


@pytest.fixture
async def server():
    async with Recorder() as recorder:
        yield recorder
