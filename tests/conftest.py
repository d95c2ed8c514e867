import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
PROVIDER_PREFIXES = (
    "OPENAI_", "AZURE_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OPENROUTER_", "ARK_", "DASHSCOPE_",
    "FIREWORKS_", "VLLM_", "SGLANG_", "AWS_", "CLOUD_ML_", "XAI_", "MISTRAL_", "TOGETHER_", "MOONSHOT_",
    "ZAI_", "ZHIPUAI_", "OLLAMA_", "LLAMA_", "HF_ROUTER_",
)  # fmt: skip


@pytest.fixture(scope="session")
def real_data():
    """Third-party videos and questions, which are not part of the repository."""
    folder = Path(os.environ.get("ASYNCEVAL_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set ASYNCEVAL_TEST_DATA")
    return folder


@pytest.fixture(autouse=True)
def isolated_environment(request, monkeypatch, tmp_path_factory):
    """No test may find the developer's keys, proxy or cache."""
    monkeypatch.setenv("ASYNCEVAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    if request.node.get_closest_marker("live"):
        return
    for name in list(os.environ):
        if name.startswith(PROVIDER_PREFIXES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """Four Video-TT groups and about twenty GameplayQA questions, on generated videos. Do not change them."""
    from asynceval.simulator.demo_data import write_demo_data

    return write_demo_data(tmp_path_factory.mktemp("demo-data"), size=4)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def simulator_url():
    """`asynceval simulate`, in a process of its own."""
    command = [sys.executable, "-m", "asynceval", "simulate", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
