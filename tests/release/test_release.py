"""All that a release offered still works. That release wrote the fixtures: never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

from asynceval import load_run
from tests.conftest import ROOT
from tests.release.pinned import READERS, RUNS, call, fields, folders, keys, scores, surface

RELEASE = ROOT / "tests" / "fixtures" / "release-0.1"
PINS = json.loads((RELEASE / "pins.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "stored"))


def attempts():
    return sum((folder / "journal.jsonl").read_bytes().count(b'"type":"attempt"') for folder in folders("."))


def test_every_flag_setting_and_public_name_is_there():
    assert set(PINS["surface"]) - surface() == set()
    assert set(PINS["columns"]) <= set(load_run("frames").rows()[0])


@pytest.mark.parametrize("name", RUNS)
def test_its_folders_score_the_same_and_resume_without_one_request(name, simulator_url):
    assert scores(name) == PINS["scores"][name]
    before = attempts()
    output = call(f"{RUNS[name]} --out {name}", simulator_url)
    assert attempts() == before
    assert scores(name) == PINS["scores"][name]
    assert set(PINS["fields"][name]) - fields(output) == set()


@pytest.mark.parametrize("name", READERS)
def test_every_json_field_is_there(name, simulator_url):
    before = attempts()
    assert set(PINS["fields"][name]) - fields(call(READERS[name], simulator_url)) == set()
    assert attempts() == before


def test_the_default_folder_keeps_its_name():
    assert Path(call(READERS["plan"], "")["runs"][0]["path"]) == Path(PINS["default_folder"])


# A new folder may cut its clips in a newer way, and keys what a plugin arranges.
@pytest.mark.parametrize("name", [name for name in RUNS if name not in ("clips", "plugin")])
def test_a_new_folder_gets_the_same_keys(name, simulator_url):
    released = keys(name)
    shutil.rmtree(name)
    call(f"{RUNS[name]} --out {name}", simulator_url)
    assert keys(name) == released
