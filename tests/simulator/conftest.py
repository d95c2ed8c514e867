import base64

import aiohttp
import numpy as np
import pytest
import simplejpeg

from asynceval.simulator import Simulator
from asynceval.simulator.demo_data import write_demo_data


@pytest.fixture
async def simulator():
    async with Simulator() as running:
        yield running


@pytest.fixture
async def http(simulator):
    async with aiohttp.ClientSession(simulator.url) as session:
        yield session


@pytest.fixture(scope="session")
def jpeg():
    """640 by 360, the size that the providers' documents work their examples for."""
    return simplejpeg.encode_jpeg(np.zeros((360, 640, 3), np.uint8))


@pytest.fixture(scope="session")
def jpeg64(jpeg):
    return base64.b64encode(jpeg).decode()


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return write_demo_data(tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def video(demo):
    """Ten seconds long."""
    return min(demo["video-tt"].rglob("*.mp4"))
