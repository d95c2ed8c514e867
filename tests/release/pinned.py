"""What is pinned of a release, and how. With that release installed, this records it:

python -m tests.release.pinned tests/fixtures/release-VERSION
"""

import inspect
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import EntryPoint
from pathlib import Path
from unittest.mock import patch

import click
from click.testing import CliRunner

import asynceval
from asynceval import plugin
from asynceval.cli import asynceval as commands
from asynceval.core.plugins import load_plugin, registered
from asynceval.core.settings import Config, Endpoint, Model
from asynceval.tasks import load_task, task_names

CHAT = "--model openai-compatible/simulated-large --base-url URL/v1 --price 1,4"
JUDGE = "--judge openai-compatible/simulated-judge --judge-base-url URL/v1 --judge-price 1,4"
GEMINI = "--model gemini/simulated-large --base-url URL --price 1,4"
VIDEO_TT = "video-tt --data data/video-tt --sample 5"
GAMEPLAY = "gameplayqa --data data/gameplayqa --sample 2"
BATCHED = "--batch --batch-poll 0.02 --price 1,4 --frames 2"
RUNS = {
    "frames": f"run {VIDEO_TT} {CHAT} {JUDGE} --frames 4 --budget 9",
    "protocol": f"run {GAMEPLAY} {CHAT} {JUDGE} --extraction judge",
    "clips": f"run {GAMEPLAY} {GEMINI} {JUDGE}",
    "ablations": f"ablate {GAMEPLAY} {CHAT} --extraction rules --seed 3",
    "blind": f"blind {GAMEPLAY} {CHAT} --extraction rules --tries 2",
    "sweep": f"sweep {GAMEPLAY} {CHAT} --extraction rules --counts 2,4",
    "batches": f"run {VIDEO_TT} --model openai/simulated-large --base-url URL/v1 {BATCHED}"
    " --judge anthropic/simulated-judge --judge-base-url URL --judge-price 1,4",
    "settings": f"run custom --data data/custom/questions.csv {CHAT} {JUDGE} --temperature 0.5 --system Hi"
    " --trials 2 --share-frames --thin-frames --max-images 3 --template open=data/custom/open.txt"
    ' --template judge_score=data/custom/rubric.txt --extra-body {"seed":1} --judge-temperature 0',
    "video-mme": f"run video-mme --data data/video-mme {CHAT} --task-option subtitles=true",
    "longvideobench": f"run longvideobench --data data/longvideobench {CHAT}",
    "mvbench": f"run mvbench --data data/mvbench {CHAT}",
    "next-qa": f"run next-qa --data data/next-qa {CHAT}",
    "plugin": f"run colours --data data/custom {CHAT} {JUDGE}",
    "imported": f"import custom data/custom/replies.csv --data data/custom/questions.csv {JUDGE}",
}
READERS = {
    "score": "score frames",
    "compare": "compare protocol clips",
    "audit": f"audit frames {JUDGE} --judge-temperature 1",
    "plan": f"plan {VIDEO_TT} {CHAT} {JUDGE} --budget 9".replace("URL", "http://127.0.0.1:9"),
}


class Colours(plugin.Task):
    frame_rule = plugin.FrameRule(count=2)

    def load(self, data):
        clips = (plugin.Clip(plugin.Source(str((data / "v.mp4").resolve()))),)
        question = plugin.Question(id="c", text="What colour?", answer="red", clips=clips)
        return plugin.Dataset(questions=[question], layout={"title": "Colours", "breakdowns": []})

    def arrange(self, question, views):
        return [plugin.Text("Look:"), *super().arrange(question, views)]

    def judge_prompt(self, question, reply):
        return f"Be strict. {super().judge_prompt(question, reply)}"


@contextmanager
def installed(name, target):
    point = EntryPoint(name, f"{target.__module__}:{target.__name__}", "asynceval.tasks")
    with patch.dict(registered("task"), {name: point}):
        yield


def call(line, url):
    keys = {f"{name}_API_KEY": "secret-0123456789" for name in ("OPENAI", "ANTHROPIC", "GEMINI")}
    with installed("colours", Colours):
        result = CliRunner().invoke(
            commands, [*line.replace("URL", url).split(), "--json"], env=keys, catch_exceptions=False
        )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def fields(value, path=""):
    """Each path through some JSON, with the type at its end."""
    if isinstance(value, dict):
        return {found for name, inner in value.items() for found in fields(inner, f"{path}.{name}")}
    if isinstance(value, list):
        return {found for inner in value for found in fields(inner, f"{path}[]")}
    return {path} if value is None else {path, f"{path}: {_KINDS[type(value)]}"}


_KINDS = {str: "text", bool: "boolean", int: "number", float: "number"}


def folders(root):
    return sorted(path.parent for path in Path(root).rglob("run.json"))


def scores(root):
    cards = {folder.as_posix(): asynceval.load_run(folder).score() for folder in folders(root)}
    return {
        name: [card["counts"]["correct"], card["metrics"]["accuracy"]["low"], round(card["cost_usd"], 9)]
        for name, card in cards.items()
    }


def keys(root):
    """By folder: the hashes of the questions' requests and golds, and of the judge."""
    found = {}
    for folder in folders(root):
        rows = map(json.loads, (folder / "questions.jsonl").read_text(encoding="utf-8").splitlines())
        grader = asynceval.load_run(folder).score()["grading"]["grader"]
        found[folder.as_posix()] = [grader, *sorted(f"{r['id']} {r['request']} {r['gold']}" for r in rows)]
    return found


def surface():
    """A line for each flag, config key, plugin, public name, member and argument."""
    lines = {
        f"setting {kind.__name__}.{name}" for kind in (Config, Model, Endpoint) for name in kind.model_fields
    }
    for name, command in commands.commands.items():
        command.make_context(name, [], resilient_parsing=True)
        for parameter in command.params:
            if isinstance(parameter, click.Option):
                lines |= {f"flag {name} {flag}" for flag in parameter.opts + parameter.secondary_opts}
    lines |= {f"provider {name}" for name in registered("provider")}
    for name in task_names():
        lines.add(f"task {name}")
        task = load_task(name)
        lines |= {f"task {name} option {option}" for option in type(task.options).model_fields}
        lines |= {f"task {name} template {template}" for template in task.templates}
    for name in registered("provider"):
        lines |= _described(name, load_plugin("provider", name).options_type)
    for module in (asynceval, plugin):
        for name in module.__all__:
            value = getattr(module, name)
            lines |= _described(f"{module.__name__}.{name}", value)
            if inspect.isclass(value) and not issubclass(value, Exception):
                for member, inner in inspect.getmembers(value):
                    if not member.startswith("_"):
                        lines |= _described(f"{module.__name__}.{name}.{member}", inner)
    return lines


def _described(name, value):
    lines = {f"name {name}"}
    if hasattr(value, "model_fields"):
        lines |= {f"option {name} {option}" for option in value.model_fields}
    elif inspect.isfunction(value) or (inspect.isclass(value) and inspect.isfunction(value.__init__)):
        for place, one in enumerate(inspect.signature(value).parameters.values()):
            lines.add(f"argument {name} {one.name}")
            if one.kind is one.POSITIONAL_OR_KEYWORD:
                lines.add(f"argument {name} {one.name} at {place}")
            if one.default is not one.empty:
                lines.add(f"argument {name} {one.name} optional")
    return lines


def record(url):
    outputs = {name: call(f"{line} --out {name}", url) for name, line in RUNS.items()}
    outputs |= {name: call(line, url) for name, line in READERS.items()}
    pins = {
        "surface": sorted(surface()),
        "fields": {name: sorted(fields(output)) for name, output in outputs.items()},
        "columns": sorted(asynceval.load_run("frames").rows()[0]),
        "default_folder": outputs["plan"]["runs"][0]["path"],
        "scores": {name: scores(name) for name in RUNS},
    }
    Path("pins.json").write_text(json.dumps(pins, indent=0) + "\n")
    for path in [*Path().rglob("run.json"), *Path().rglob("questions.jsonl")]:
        path.write_text(path.read_text().replace(str(Path.cwd()), "/moved"))
    for lock in Path().rglob(".lock"):
        lock.unlink()


if __name__ == "__main__":
    from tests.release import pinned

    os.chdir(sys.argv[1])
    simulate = [sys.executable, "-m", "asynceval", "simulate", "--port", "0"]
    with subprocess.Popen(simulate, stdout=subprocess.PIPE, text=True) as simulator:
        try:
            pinned.record(simulator.stdout.readline().strip())
        finally:
            simulator.terminate()
