"""As test_sdk_parity, for Vertex AI and Bedrock. Every client is handed its keys, and searches for none."""

import asyncio
import hashlib
import hmac
import json
import re
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

import anthropic
import botocore.auth
import botocore.session
import pytest
from botocore.config import Config
from botocore.credentials import Credentials as AwsKeys
from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials as GoogleToken

from asynceval.core.request import Request, Text
from tests.providers.support import JPEG, KEY, MP4, access, ask, flat, image, link, provider, send, video
from tests.providers.test_sdk_parity import CLAUDE, QUESTION, SHARED, assert_same, essence, google_essence

pytestmark = pytest.mark.usefixtures("only_loopback")
PLACE = {"project": "p", "location": "eu"}
BRIEF = {"system": "Be brief.", "reasoning_effort": "low"}
AWS_KEYS = ("AKIDEXAMPLE", "secret/key+0123456789", "session-token-0123456789")
NO_KEY = {"AWS_BEARER_TOKEN_BEDROCK": "", "AWS_REGION": "eu-west-1"}
MODEL_ID = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-v1:0"


async def test_gemini_on_vertex(server):
    client = genai.Client(
        vertexai=True, credentials=GoogleToken(KEY), http_options={"base_url": server.url}, **PLACE
    )
    sampled = {"video_metadata": types.VideoMetadata(fps=2), "media_processing": "STATIC"}
    async with client.aio as sdk:
        await sdk.models.generate_content(
            model="gemini-4-neon",
            contents=[
                types.Part.from_bytes(data=JPEG, mime_type="image/jpeg"),
                types.Part(inline_data=types.Blob(data=MP4, mime_type="video/mp4"), **sampled),
                types.Part(
                    file_data=types.FileData(file_uri="gs://b/x.webm", mime_type="video/webm"),
                    video_metadata=types.VideoMetadata(start_offset="12.5s", end_offset="40s"),
                    media_processing="STATIC",
                ),
                QUESTION,
            ],
            config={
                "system_instruction": "Be brief.",
                "max_output_tokens": 8192,
                "thinking_config": {"thinking_level": "LOW"},
            },
        )
    ours = provider("vertex/gemini-4-neon", PLACE, base_url=server.url, **BRIEF)
    await ask(ours, Request([image(), video(fps=2), link("gs://b/x.webm", 12.5, 40), Text(QUESTION)]))
    theirs, ours = map(google_essence, server.seen)
    assert ours == theirs


async def test_claude_on_vertex(server):
    async with anthropic.AsyncAnthropicVertex(
        base_url=server.url + "/v1", project_id="p", region="eu", access_token=KEY
    ) as sdk:
        await sdk.messages.create(**CLAUDE | {"model": "claude-opus-5@20260101"})
    await ask(provider("vertex/claude-opus-5@20260101", PLACE, base_url=server.url, **BRIEF), SHARED)
    assert_same(server)


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Fixed keys and a fixed time, so that signatures can be compared."""
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda _: AwsKeys(*AWS_KEYS))
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: datetime(2027, 1, 2, 3, 4, 5))


def signature_holds(seen, service):
    """As the server checks it, from what arrived."""
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/(.+), SignedHeaders=(.+), Signature=(.+)"
    scope, names, signature = re.fullmatch(pattern, seen.headers["authorization"]).groups()
    assert scope == f"20270102/eu-west-1/{service}/aws4_request"
    assert seen.headers["x-amz-security-token"] == AWS_KEYS[2]
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    canonical = ["POST", quote(seen.path), "", headers, names, hashlib.sha256(seen.body).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{AWS_KEYS[1]}".encode()
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n20270102T030405Z\n{scope}\n{digest}"):
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == signature


def converse(url, before_send=lambda request, **_: None):
    client = botocore.session.Session().create_client(
        "bedrock-runtime", "eu-west-1", endpoint_url=url, config=Config(defaults_mode="legacy")
    )
    client.meta.events.register("before-send", before_send)
    content = [
        {"image": {"format": "jpeg", "source": {"bytes": JPEG}}},
        {"video": {"format": "mp4", "source": {"bytes": MP4}}},
        {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://b/x"}}}},
        {"cachePoint": {"type": "default"}},
        {"text": QUESTION},
    ]
    client.converse(
        modelId=MODEL_ID,
        messages=[{"role": "user", "content": content}],
        system=[{"text": "Be brief."}],
        inferenceConfig={"maxTokens": 8192},
        outputConfig={"effort": "low"},
        additionalModelRequestFields={"thinking": {"type": "adaptive"}},
    )
    client.close()


CONVERSATION = Request([image(), video(), link("s3://b/x"), Text(QUESTION)], cache_key="v")


def test_converse_by_key(aws, monkeypatch):
    """The SDK sends a key only over TLS, so its request is taken before it is sent."""

    def take(request, **_):
        raise InterruptedError(request)

    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    with pytest.raises(InterruptedError) as taken:
        converse("https://127.0.0.1:1", take)
    ours = provider(f"bedrock/{MODEL_ID}", base_url="https://127.0.0.1:1", **BRIEF)
    theirs, mine = taken.value.args[0], ours.build(CONVERSATION, access(ours))
    assert (mine.url, json.loads(flat(mine.body))) == (theirs.url, json.loads(theirs.body))
    assert mine.headers["authorization"].encode() == theirs.headers["Authorization"]


async def test_converse_by_signature(server, aws):
    await asyncio.to_thread(converse, server.url)
    ours = provider(f"bedrock/{MODEL_ID}", base_url=server.url, **BRIEF)
    request = ours.build(CONVERSATION, access(ours, **NO_KEY))
    await send(request)
    # The SDK spaces its JSON differently, so only its own bytes can give its signature.
    await send(replace(request, body=[server.seen[0].body]))
    theirs, mine, same_bytes = server.seen
    assert (mine.path, mine.json) == (theirs.path, theirs.json)
    assert signature_holds(theirs, "bedrock")
    assert signature_holds(mine, "bedrock")
    assert same_bytes.headers["authorization"] == theirs.headers["authorization"]


@pytest.mark.parametrize("signed", [False, True])
async def test_claude_on_bedrock(server, aws, signed):
    keys = dict(zip(("aws_access_key", "aws_secret_key", "aws_session_token"), AWS_KEYS, strict=True))
    url = server.url + "/anthropic"
    async with anthropic.AsyncAnthropicBedrockMantle(
        base_url=url, aws_region="eu-west-1", **keys if signed else {"api_key": KEY}
    ) as sdk:
        await sdk.messages.create(**CLAUDE)
    await ask(
        provider("bedrock-anthropic/claude-opus-5", base_url=url, **BRIEF), SHARED, **NO_KEY if signed else {}
    )
    for seen in server.seen if signed else ():
        assert signature_holds(seen, "bedrock-mantle")
        del seen.headers["authorization"]  # The SDK signs headers of its own, too.
    assert essence(server.seen[1]) == essence(server.seen[0])
