"""Only a host that is known to keep to a rate may be sent a clip without the other frames."""

import pytest

from asynceval.core.framing import HostSampling
from asynceval.core.settings import Model
from asynceval.providers import load_provider


@pytest.mark.parametrize(
    ("name", "options", "fps", "expected"),
    [
        ("gemini/gemini-2.0-flash", {}, None, HostSampling(1)),
        ("gemini/gemini-2.5-flash", {}, None, None),  # Served by a later model.
        ("gemini/gemini-2.5-flash", {"media_processing": "static"}, None, HostSampling(1)),
        ("gemini/gemini-3.8-flash", {}, 4, HostSampling(4)),
        ("gemini/gemini-3.8-flash", {"media_processing": "agentic"}, 4, None),
        ("gemini/gemini-3.8-flash", {"media_processing": "omit"}, None, None),
        ("ark/seed", {}, None, HostSampling(1, 16)),
        ("dashscope/qwen", {}, None, HostSampling(2, 4)),
        ("dashscope/qwen", {}, 0.5, HostSampling(0.5, 4)),
        ("dashscope/qwen", {"video_fps_field": "none"}, 0.5, None),
        ("vllm/any", {}, 1, None),
        ("openrouter/google/gemini-2.5-flash", {}, 1, None),
    ],
)
def test_the_hosts_sampling(name, options, fps, expected):
    assert load_provider(Model(name=name, provider_options=options)).host_frame_sampling(fps) == expected
