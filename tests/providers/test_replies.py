import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asynceval.core.reply import Action, Cause, Failure, Reply, Usage
from asynceval.providers.base import HttpResponse
from tests.providers.support import provider, read
from tests.providers.test_errors import outcome

CHAT, RESPONSES, CLAUDE, GEMINI = "openai-compatible/m", "openai/m", "anthropic/m", "gemini/m"


def chat(content, finish="stop", **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish}]}


def responses(*parts, reason=None):
    ending = (
        {"status": "incomplete", "incomplete_details": {"reason": reason}}
        if reason
        else {"status": "completed"}
    )
    aside = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Hm"}]}
    return {"output": [{"type": "reasoning"}, aside, {"type": "message", "content": list(parts)}], **ending}


def claude(text, reason="end_turn"):
    blocks = [{"type": "text", "text": text}] if text else []
    return {"content": [{"type": "thinking", "thinking": "Hm"}, *blocks], "stop_reason": reason}


def gemini(text, reason="STOP"):
    parts = [{"text": "Hm", "thought": True}, {"text": text}]
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}


OUTPUT_B = {"type": "output_text", "text": "B"}


@pytest.mark.parametrize(
    ("name", "body", "status", "text"),
    [
        (CHAT, chat("B"), "answered", "B"),
        (CHAT, chat("B", "eos"), "answered", "B"),
        (CHAT, chat("B", None), "answered", "B"),
        (CHAT, chat("B", "model_length"), "truncated", "B"),
        (CHAT, chat("", "sensitive"), "blocked", ""),
        (CHAT, chat("", "SAFETY"), "blocked", ""),
        (CHAT, chat([{"type": "thinking"}, {"type": "text", "text": "B"}]), "answered", "B"),
        (CHAT, chat("<think>A?</think>\n\nB"), "answered", "B"),
        (CHAT, chat("A?</think>B"), "answered", "B"),
        (CHAT, chat("<think>A or", "length"), "truncated", ""),
        (CHAT, chat("The best choice is (", "length"), "truncated", "The best choice is ("),
        (CHAT, chat(None, reasoning_content="It is A"), "empty", ""),
        (CHAT, chat(" \n"), "empty", " \n"),
        (CHAT, chat(None, refusal="No."), "refused", "No."),
        (CHAT, {"choices": [{"finish_reason": "content_filter"}]}, "blocked", ""),
        (CHAT, b'{"choices": [{"message": {"content": "B \\ud83d \xe5"}}]}', "answered", "B ? \ufffd"),
        (RESPONSES, responses(OUTPUT_B, OUTPUT_B), "answered", "BB"),
        (RESPONSES, responses(), "empty", ""),
        (RESPONSES, responses(reason="max_output_tokens"), "truncated", ""),
        (RESPONSES, responses(OUTPUT_B, reason="reasoning_deadline_exceeded"), "truncated", "B"),
        (RESPONSES, responses(reason="content_filter"), "blocked", ""),
        (RESPONSES, responses({"type": "refusal", "refusal": "No."}), "refused", "No."),
        (RESPONSES, {"status": "failed", "error": {"code": "invalid_prompt"}}, "blocked", ""),
        (CLAUDE, claude("B"), "answered", "B"),
        (CLAUDE, claude(""), "empty", ""),
        (CLAUDE, claude("", "max_tokens"), "truncated", ""),
        (CLAUDE, claude("", "refusal"), "refused", ""),
        (GEMINI, gemini("B"), "answered", "B"),
        (GEMINI, gemini("B", "CONTINUATION"), "truncated", "B"),
        (GEMINI, {"candidates": [{"finishReason": "MAX_TOKENS"}]}, "truncated", ""),
        (GEMINI, {"candidates": [{"finishReason": "RECITATION"}]}, "blocked", ""),
        (GEMINI, {"candidates": [{"finishReason": "STOP"}]}, "empty", ""),
    ],
)
def test_how_a_reply_ended(name, body, status, text):
    reply = read(name, body)
    assert (reply.status, reply.text) == (status, text)


def thought(**item):
    return {"output": [{"type": "reasoning", **item}, {"type": "message", "content": [OUTPUT_B]}]}


HM = {"type": "text", "text": "Hm"}


@pytest.mark.parametrize(
    ("name", "body"),
    [
        (CHAT, chat("B", reasoning_content="Hm")),
        (CHAT, chat("B", reasoning="Hm", reasoning_details=[HM])),
        (CHAT, chat("B", reasoning_details=[{"summary": "Hm"}, {"data": "sealed"}])),
        (CHAT, chat([{"type": "thinking", "thinking": [HM]}, {"type": "text", "text": "B"}])),
        (CHAT, chat("<think>\nHm\n</think>\nB")),
        (RESPONSES, thought(summary=[HM])),
        (RESPONSES, thought(content=[HM], summary=[])),
        (CLAUDE, claude("B")),
        (GEMINI, gemini("B")),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(name, body):
    reply = read(name, body)
    assert (reply.text, reply.reasoning) == ("B", "Hm")


def test_a_simulated_reply_says_so():
    assert [read(CHAT, chat("B") | mark).simulated for mark in ({}, {"simulated": True})] == [False, True]


def test_a_blocked_prompt_keeps_its_reason():
    reply = read(GEMINI, {"promptFeedback": {"blockReason": "OTHER"}})
    assert (reply.status, reply.finish) == ("blocked", "OTHER")


def openai_counts(prompt, output):
    return {
        prompt: 1000,
        output: 100,
        f"{prompt}_details": {"cached_tokens": 800, "cache_write_tokens": 50},
        f"{output}_details": {"reasoning_tokens": 90},
    }


NAMES = {"id": "r", "model": "s"}
WHOLE = {
    CHAT: chat("B") | NAMES | {"usage": openai_counts("prompt_tokens", "completion_tokens")},
    RESPONSES: responses(OUTPUT_B) | NAMES | {"usage": openai_counts("input_tokens", "output_tokens")},
    CLAUDE: claude("B") | NAMES | {"usage": {
        "input_tokens": 150, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 50,
        "output_tokens": 100, "output_tokens_details": {"thinking_tokens": 90},
    }},
    GEMINI: gemini("B") | {"responseId": "r", "modelVersion": "s", "usageMetadata": {
        "promptTokenCount": 1000, "cachedContentTokenCount": 800, "candidatesTokenCount": 10,
        "thoughtsTokenCount": 90, "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 25}],
    }},
}  # fmt: skip


@pytest.mark.parametrize("name", WHOLE)
def test_every_protocol_is_counted_the_same_way(name):
    reply = read(name, WHOLE[name])
    apart = {"audio": 25} if name == GEMINI else {"cache_write": 50}
    assert reply.usage == Usage(input=1000, output=100, cached=800, reasoning=90, **apart)
    assert (reply.model, reply.request_id) == ("s", "r")


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        (None, None),
        ({"total_tokens": 9}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": 0, "completion_tokens": 2}, None),
        ({"prompt_tokens": 900, "completion_tokens": 0}, None),
        ({"prompt_tokens": 5, "completion_tokens": 1, "total_tokens": 36}, Usage(5, 31)),
        ({"prompt_tokens": 5, "completion_tokens": 9, "reasoning_tokens": 7}, Usage(5, 9, reasoning=7)),
    ],
)
def test_usage_is_unknown_rather_than_too_low(counts, usage):
    assert read(CHAT, chat("The answer is B, the dog.") | {"usage": counts}).usage == usage


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("native", "meaning"),
    [
        ("network_error", "retry server"),
        ("MALFORMED_RESPONSE", "retry server"),
        ("ERROR", "retry server"),
        ("model_length", "truncated"),
        ("STOP", "answered"),
        ("a_new_reason", "answered"),
    ],
)
def test_trouble_that_a_gateway_calls_stop_is_still_trouble(native, meaning, nested):
    body, kept = chat("The", "stop"), {"native_finish_reason": native}
    body["choices"][0] |= {"provider_specific_fields": kept} if nested else kept
    assert outcome(read(CHAT, body)).startswith(meaning)


@pytest.mark.parametrize(
    ("name", "change", "cause", "most_attempts"),
    [
        (CHAT, chat("A", "network_error"), "server", None),
        (CHAT, chat("A", "a_new_reason"), "finish", 2),
        (RESPONSES, responses(OUTPUT_B, reason="steered"), "finish", 2),
        (CLAUDE, claude("A", "schema_enforcement_failed"), "finish", 2),
        (GEMINI, gemini("", "MALFORMED_RESPONSE"), "server", None),
        (CHAT, {"choices": []}, "no_reply", 2),
        (CHAT, {"choices": None}, "no_reply", 2),
        (CHAT, {"choices": [{"finish_reason": "stop"}]}, "no_reply", 2),
        (RESPONSES, {"output": []}, "no_reply", 2),
        (CLAUDE, {"content": None, "stop_reason": None}, "no_reply", 2),
        (GEMINI, {"candidates": []}, "no_reply", 2),
    ],
)
def test_a_fault_inside_a_success_is_billed_and_never_graded(name, change, cause, most_attempts):
    failure = read(name, WHOLE[name] | change)
    assert (failure.action, failure.cause, failure.most_attempts) == ("retry", cause, most_attempts)
    assert (failure.usage.input, failure.usage.output) == (1000, 100)
    assert "Error" not in failure.message


def test_an_unknown_finish_reason_can_be_declared_normal():
    failure = read(CHAT, chat("B", "Done"))
    assert failure.maybe_billed
    assert "'Done'" in failure.message
    assert "--provider-option normal_finish=" in failure.message
    assert read(CHAT, chat("B", "Done"), normal_finish="done").status == "answered"


def test_a_reply_that_the_host_says_is_partial_is_a_fault():
    failure = read("dashscope/m", WHOLE[CHAT], headers={"x-dashscope-partialresponse": "true"})
    assert (failure.action, failure.cause, failure.usage.output) == ("retry", "timeout", 100)


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize(
    ("cap", "status"), [(100, "truncated"), (10, "truncated"), (101, "answered"), (50, "answered")]
)
def test_half_a_sentence_that_used_exactly_the_cap_is_truncated(name, cap, status):
    def ending(text):
        body = json.dumps(WHOLE[name]).replace('"B"', json.dumps(text)).encode()
        return provider(name, max_output_tokens=cap).read(HttpResponse(200, {}, body)).status

    assert {ending(text) for text in ("The man seems to be", "视频中的男人似乎正在厨房里准备一些")} == {
        status
    }
    assert {ending(text) for text in ("B", "Answer: B", "It must be B.", '{"a": "B", "b": 1}')} == {
        "answered"
    }


def test_no_choices_after_the_whole_cap_is_truncated():
    body = {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 8192}}
    assert read(CHAT, body).status == "truncated"


@pytest.mark.parametrize(
    ("header", "cost"), [("0.25", 0.25), ("2.5e-05", 2.5e-05), ("0.0", None), ("None", None)]
)
def test_a_gateways_cost_header_is_believed_unless_it_knows_no_price(header, cost):
    assert read(CLAUDE, WHOLE[CLAUDE], headers={"x-litellm-response-cost": header}).cost == cost


def test_the_cost_that_openrouter_reports():
    own_key = {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}
    costs = [
        read("openrouter/m", chat("") | {"usage": usage}).cost for usage in ({"cost": 0.25}, own_key, {})
    ]
    assert costs == [0.25, 2.25, None]


def test_partial_text_before_an_error_is_billed_and_not_graded():
    body = chat("The answer is A", "error") | {
        "usage": {"prompt_tokens": 5, "completion_tokens": 4, "cost": 0.5}
    }
    body["choices"][0]["error"] = {"code": 502, "message": "lost"}
    failure = read("openrouter/m", body)
    assert (failure.action, failure.status, failure.usage, failure.cost) == (
        Action.RETRY,
        502,
        Usage(5, 4),
        0.5,
    )


@pytest.mark.parametrize("name", WHOLE)
@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[]", b"null", b'{"choices": [', b"<html>Hello</html>", b"[" * 5000], ids=range(7)
)
def test_an_unreadable_success_is_retried_and_counted_as_spent(name, body):
    failure = read(name, body)
    assert (failure.action, failure.cause, failure.maybe_billed) == (Action.RETRY, Cause.MALFORMED, True)


JUNK = st.sampled_from([None, True, -1, 1e308, 10**30, "", "x", [], [None], [[]], {}, {"type": []}])
ERROR = {
    "error": {
        "code": 429,
        "message": "m",
        "metadata": {"raw": "r"},
        "details": [{"retryDelay": "1s", "violations": [{"quotaId": "q"}]}],
    }
}


@pytest.mark.parametrize("name", WHOLE)
@given(data=st.data())
def test_reading_never_raises_whichever_field_is_wrong(name, data):
    body = place = copy.deepcopy(data.draw(st.sampled_from([WHOLE[name], ERROR])))
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not isinstance(place[key], dict | list) or data.draw(st.booleans()):
            break
        place = place[key]
    place[key] = data.draw(JUNK)
    for status in (200, 429):
        result = read(name, body, status)
        assert isinstance(result.text if isinstance(result, Reply) else result.message, str)
        assert isinstance(result, Failure) or status == 200
        assert result.usage is None or 0 <= result.usage.cached <= result.usage.input
