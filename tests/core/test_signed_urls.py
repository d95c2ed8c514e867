import json
import random
from urllib.parse import quote

import pytest

from asynceval.core.question import Source
from asynceval.core.signed_urls import signatures_masked, unsigned

VIDEO = "https://store.example/clips/a.mp4"
SIGNING = [
    "X-Amz-Algorithm X-Amz-Credential X-Amz-Date X-Amz-Expires X-Amz-Security-Token X-Amz-Signature",
    "AWSAccessKeyId Expires Signature",
    "X-Goog-Algorithm X-Goog-Credential X-Goog-Date X-Goog-Expires X-Goog-SignedHeaders X-Goog-Signature",
    "GoogleAccessId Expires Signature",
    "sp st se sip spr sv sr skoid sktid skt ske sks skv sig",
    "Policy Key-Pair-Id Signature",
    "OSSAccessKeyId Expires security-token Signature",
    "q-sign-algorithm q-ak q-sign-time q-key-time q-signature",
    "access_token",
]


@pytest.mark.parametrize("names", SIGNING)
def test_every_signing_of_a_url_names_the_same_video(names):
    rng = random.Random(names)
    for _ in range(50):
        secret = quote("SECRET" + "".join(rng.choices("aZ09/+=", k=20)), safe=rng.choice(["", "/+="]))
        own = rng.sample(["versionId=3", "id=a%26b", "snapshot=2026-01-01", "key=b.mp4"], rng.randrange(3))
        fields = own.copy()
        for name in names.split():
            is_secret = name.lower().endswith(("sig", "signature", "token"))
            fields.insert(rng.randint(0, len(fields)), f"{name}={secret if is_secret else rng.random()}")
        url = f"{VIDEO}?{'&'.join(fields)}"
        assert unsigned(url) == f"{VIDEO}?{'&'.join(own)}".removesuffix("?")
        assert Source(url).name.partition("?")[0] == "a.mp4"
        for spelling in ("&", "&amp;", "\\u0026"):
            said = signatures_masked(f'Cannot fetch "{url.replace("&", spelling)}" (403)', "*")
            assert "SECRET" not in said
            assert said.startswith(f'Cannot fetch "{VIDEO}?')
            assert said.endswith('" (403)')


@pytest.mark.parametrize(
    "escape",
    [
        lambda url: quote(url, safe=""),
        lambda url: url.replace("/", "\\/"),
        lambda url: url.replace("=", "\\u003d").replace("+", "\\u002B"),
    ],
)
def test_an_escaped_signature_is_masked_and_json_stays_json(escape):
    said = escape(f"{VIDEO}?sv=1&sig=SECRET/SECRET+SECRET=")
    others = {"docs": "https://store.example", "help": "us@store.example"}
    assert "SECRET" not in signatures_masked(said, "*")
    masked = signatures_masked(json.dumps({"said": said, **others}, separators=",:"), "*")
    assert "SECRET" not in masked
    assert json.loads(masked).items() >= others.items()


@pytest.mark.parametrize(
    "path",
    [
        "https://video.example/watch?v=abc&st=5&policy=kids",
        "https://store.example/me@2x/a.mp4?design=1",
        "https://video.example/download?token=abc",
        "gs://bucket/a.mp4",
        "/data/what?sig=1.mp4",
    ],
)
def test_what_is_not_signed_stays_as_it_is(path):
    assert unsigned(path) == path


@pytest.mark.parametrize("name", ["sku", "ss", "st", "q-id", "policy"])
def test_one_stores_signing_field_can_name_a_video_at_another(name):
    assert unsigned(f"{VIDEO}?{name}=111&sig=abc") == f"{VIDEO}?{name}=111"


def test_a_login_is_left_out():
    url = "https://me:p@ss@store.example/clips/a.mp4"
    assert unsigned(url) == VIDEO
    assert signatures_masked(f"No {url}", "*") == "No https://*@store.example/clips/a.mp4"
