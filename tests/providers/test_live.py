"""Two small paid requests to each model in ASYNCEVAL_LIVE_MODELS, with the keys in the environment."""

import os

import numpy as np
import pytest
import simplejpeg

from asynceval.core.reply import Reply
from asynceval.core.request import Request, Text
from asynceval.pool import Pools
from benchmarks.quota_virtual import Unrecorded
from tests.providers.support import image, provider

pytestmark = pytest.mark.live
MODELS = [name.strip() for name in os.environ.get("ASYNCEVAL_LIVE_MODELS", "").split(",") if name.strip()]
RED = image(simplejpeg.encode_jpeg(np.full((360, 640, 3), (220, 0, 0), np.uint8)))
QUESTIONS = {
    "text": (Request([Text("Which city is the capital of France? Answer in one word.")]), "paris"),
    "frames": (
        Request([RED, RED, Text("Which colour fills these frames? One word.")], cache_key="live"),
        "red",
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", QUESTIONS)
async def test_a_real_model_answers_within_the_estimate(name, kind, tmp_path):
    request, answer = QUESTIONS[kind]
    ours = provider(name, max_output_tokens=2048, max_attempts=2, patience=30)
    async with Pools(tmp_path, print) as pools:
        reply = await pools.pool(ours).ask(request, Unrecorded())
    assert isinstance(reply, Reply), reply.message
    assert answer in reply.text.lower()
    assert 0 < reply.usage.input <= ours.estimate(request.shape).worst
    assert 0 < reply.usage.output <= 2048
