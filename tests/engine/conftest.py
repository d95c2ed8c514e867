import pytest

from asynceval.simulator import Simulator, SimulatorSettings
from tests.rig import write_questions


@pytest.fixture(autouse=True)
def workplace(in_tmp_path, isolated_environment, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "FIREWORKS"):
        monkeypatch.setenv(f"{name}_API_KEY", f"secret-{name.lower()}-0123456789")


@pytest.fixture
def ten(tmp_path):
    return write_questions(tmp_path / "questions.jsonl", 10)


@pytest.fixture
async def simulator():
    async with Simulator(SimulatorSettings()) as running:
        yield running


@pytest.fixture
def video_tt(demo_data, simulator):
    return {
        "task": "video-tt",
        "data": demo_data["video-tt"],
        "model": "openai-compatible/simulated-perfect",
        "base_url": f"{simulator.url}/v1",
        "judge": "openai-compatible/simulated-judge",
        "judge_base_url": f"{simulator.url}/v1",
    }


@pytest.fixture
def gameplayqa(demo_data, video_tt):
    return video_tt | {"task": "gameplayqa", "data": demo_data["gameplayqa"]}
