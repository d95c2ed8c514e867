"""The README's and the manual's examples, run as a reader would, and the shipped configs."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from asynceval.config.building import build_suite
from asynceval.core.plugins import load_plugin, registered
from asynceval.tasks import load_task
from tests.conftest import ROOT
from tests.rig import command
from tests.tasks.stand_ins import stand_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = sorted((ROOT / "configs").rglob("*.toml"))
DOCUMENTED_SIMULATOR = "http://127.0.0.1:8000"


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory, demo_data, simulator_url):
    """Laid out as `asynceval demo` leaves it, but smaller."""
    folder = tmp_path_factory.mktemp("docs") / "asynceval-demo"
    for task, data in demo_data.items():
        shutil.copytree(data, folder / "data" / task)
        flags = ["--data", data, "--out", folder / task, "--cache-dir", folder / "cache", "--sample", 5]
        for role, prefix in (("model", "--"), ("judge", "--judge-")):
            flags += [f"--{role}", "openai-compatible/simulated", f"{prefix}base-url", f"{simulator_url}/v1"]
        command("run", task, *flags)
    return folder


@pytest.fixture
def keys(isolated_environment, monkeypatch):
    for name in registered("provider"):
        for variable in load_plugin("provider", name).key_envs[:1]:
            monkeypatch.setenv(variable, "secret-0123456789")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"sh", "toml", "python"} & dict(blocks(page)).keys()],
    ids=lambda p: p.name,
)
def test_examples_work(page, in_tmp_path, demo_folder, simulator_url, keys):
    shutil.copytree(demo_folder, "asynceval-demo")
    for language, text in blocks(page):
        text = text.replace(DOCUMENTED_SIMULATOR, simulator_url)
        if language == "toml" and page.name == "benchmark-files.md":
            Path("benchmark.toml").write_text(text, encoding="utf-8")
            load_task("benchmark.toml")
        elif language == "toml":
            config = Path("suite.toml" if page.name == "tutorial.md" else "rehearsal.toml")
            config.write_text(text, encoding="utf-8")
            build_suite(config, {}, {"task": "custom"})
        elif language == "python":
            exec(text, {"__name__": "__main__"})
        elif language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                words = shlex.split(line, comments=True)
                if words[:1] == ["asynceval"]:
                    # An example that could reach a provider belongs in a console block, which is not run.
                    assert "--model" not in words or simulator_url in line
                    command(*words[1:])
    if page.name == "tutorial.md":
        cards = json.loads(command("score", "runs/first", "--json").stdout)
        assert [card["complete"] for card in cards] == [True] * 4
        assert 0 < sum(card["cost_usd"] for card in cards) <= 5
        assert all(word in Path("table.md").read_text("utf-8") for word in ("Video-TT", "simulated-small"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = page.read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    for name, rest in re.findall(r"\basynceval ([a-z]+) ([^`\n]*--[^`\n]*)", text.replace("\\\n", "")):
        usage = command(name, "--help").stdout
        assert all(
            flag in usage or flag.replace("judge-", "") in usage for flag in re.findall(r"--[a-z-]+", rest)
        ), rest


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.name)
def test_shipped_configs_are_quoted(config, in_tmp_path, demo_data, simulator_url, keys):
    quote = json.loads(command(*plan_of(config, demo_data, Path.cwd(), simulator_url)).stdout)
    assert len({run["benchmark"] for run in quote["runs"]}) == len(tasks_of(config))
    assert all(run["parties"][0]["requests"] for run in quote["runs"])


def tasks_of(config):
    return build_suite(config, {}, {"task": "gameplayqa"})


def plan_of(config, demo, scratch, url):
    suite, video = tasks_of(config), min(demo["video-tt"].rglob("*.mp4"))
    loaded, flags = suite[0], ["--config", config, "--sample", 5, "--json"]
    for one in suite:
        data = demo.get(one.task) or stand_in(one.task, scratch / one.task, video)
        flags += [one.task, "--data", f"{one.task}={data}"]
    if not loaded.models:
        flags += ["--model", "openai-compatible/simulated"]
    root = loaded.models and loaded.models[0].provider in ("anthropic", "gemini", "azure")
    flags += ["--base-url", url if root else f"{url}/v1", "--price", "1,4", "--judge-price", "1,4"]
    return ["plan", *flags, "--judge", "openai-compatible/simulated", "--judge-base-url", f"{url}/v1"]
