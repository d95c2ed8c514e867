"""Addresses and keys. Requests here are built and never sent."""

import pytest

from asynceval.core.errors import UsageError
from asynceval.core.request import Request, Text
from tests.providers.support import KEY, access, provider

LOCAL = "http://127.0.0.1:1"


def built(name, environ=None, options=None, **settings):
    ours = provider(name, options, **settings)
    return ours.build(Request([Text("Q")]), access(ours, **environ or {}))


@pytest.mark.parametrize(
    ("name", "written", "path"),
    [
        ("vllm/m", "/v1/chat/completions/", "/v1/chat/completions"),
        ("vllm/m", "/v1/?team=a", "/v1/chat/completions?team=a"),
        ("anthropic/m", "/v1", "/v1/messages"),
        ("gemini/models/m", "/v1beta", "/v1beta/models/m:generateContent"),
        ("gemini/a b?c", "", "/v1beta/models/a%20b%3Fc:generateContent"),
        ("azure/d", "/", "/openai/v1/chat/completions"),
        ("azure/d", "/openai/v1/", "/openai/v1/chat/completions"),
        (
            "azure/d",
            "/openai/deployments/d/chat/completions?api-version=V",
            "/openai/deployments/d/chat/completions?api-version=V",
        ),
    ],
)
def test_an_address_is_taken_as_people_paste_it(name, written, path):
    assert built(name, base_url=LOCAL + written).url == LOCAL + path


def test_azures_option_wins_over_its_variable():
    url = built("azure/d", {"OPENAI_API_VERSION": "V"}, {"api_version": "v1"}, base_url=LOCAL).url
    assert url == LOCAL + "/openai/v1/chat/completions"


def test_the_flag_wins_over_the_variable():
    assert built("openai/m", {"OPENAI_BASE_URL": LOCAL + "/a"}).url == LOCAL + "/a/responses"
    assert built("openai/m", {"OPENAI_BASE_URL": LOCAL + "/a"}, base_url=LOCAL).url == LOCAL + "/responses"


def test_which_key_is_sent_and_how():
    token = {"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": "t"}
    assert built("anthropic/m").headers["x-api-key"] == KEY
    assert built("anthropic/m", token).headers["authorization"] == "Bearer t"
    assert built("gemini/m", {"GEMINI_API_KEY": "second"}).headers["x-goog-api-key"] == KEY
    assert built("openai/m", {"MINE": " k\n"}, api_key_env="MINE").headers["authorization"] == "Bearer k"
    own = built("openai/m", {"OPENAI_API_KEY": ""}, headers={"Authorization": "Basic x"})
    assert own.headers == {"content-type": "application/json", "authorization": "Basic x"}


def test_openais_key_does_not_go_to_other_servers():
    environ = {"OPENAI_COMPATIBLE_API_KEY": "", "OPENAI_API_KEY": KEY}
    assert "authorization" not in built("openai-compatible/m", environ, base_url=LOCAL).headers


@pytest.mark.parametrize(
    ("name", "environ", "settings", "said"),
    [
        ("gemini/m", {"GOOGLE_API_KEY": " "}, {}, "Set GOOGLE_API_KEY or GEMINI_API_KEY"),
        ("vllm/m", {}, {"base_url": LOCAL, "api_key_env": "SECOND_KEY"}, "Set SECOND_KEY"),
        ("openai/m", {}, {"api_key_env": KEY}, "not the key itself"),
        ("openai/m", {"OPENAI_API_KEY": f"{KEY}\nmore"}, {}, "OPENAI_API_KEY holds a line break"),
        ("openai/m", {"OPENAI_BASE_URL": f"{KEY}@localhost"}, {}, "OPENAI_BASE_URL must be an address"),
        ("openai/m", {}, {"headers": {f"Authorization: Bearer {KEY}": ""}}, "NAME=VALUE"),
        ("openai-compatible/m", {}, {}, "--base-url"),
        ("azure/m", {}, {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_what_is_missing_is_named_and_the_key_is_not(name, environ, settings, said):
    with pytest.raises(UsageError, match=said) as raised:
        built(name, environ, **settings)
    assert KEY not in str(raised.value)


def test_no_repr_holds_the_key():
    ours = provider("openai/m")
    assert KEY not in repr([access(ours), built("openai/m"), vars(ours)])
