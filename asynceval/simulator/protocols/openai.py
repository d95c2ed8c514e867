"""Chat Completions, as OpenAI, Azure and compatible hosts speak it, and Responses."""

import math
import re
import time
from collections.abc import Mapping

from asynceval.core.reply import Usage
from asynceval.simulator import attachments
from asynceval.simulator.accounts import Gauge
from asynceval.simulator.exchange import Answer, Part, Prompt, Reason, Rejection
from asynceval.simulator.protocols.base import Headers, Json, Protocol, blocks, required
from asynceval.simulator.tokens import gpt_version

_INVALID = "invalid_request_error"
_ERRORS: dict[Reason, tuple[int, str, str | None]] = {
    "auth": (401, _INVALID, "invalid_api_key"),
    "model": (404, _INVALID, "model_not_found"),
    "missing": (404, _INVALID, None),
    "credit": (429, "insufficient_quota", "insufficient_quota"),
    "daily": (429, "requests", "rate_limit_exceeded"),
    "rate": (429, "requests", "rate_limit_exceeded"),
    "over_quota": (429, "tokens", "rate_limit_exceeded"),
    "context": (400, _INVALID, "context_length_exceeded"),
    "too_large": (413, _INVALID, None),
    "blocked": (400, _INVALID, "content_policy_violation"),
    "server": (500, "server_error", None),
    "overloaded": (503, "server_error", "server_is_overloaded"),
}
_EXPLICIT_CACHE_FROM = 5.6


class _OpenAI(Protocol):
    family = "compatible"
    max_images = 1500
    max_request_mb = 512
    max_batch_mb = 200
    key_header = "api-key"
    id_header = "x-request-id"
    cache_step = 128
    rejects_blocked = True

    def quota_tokens(self, usage: Usage, cap: int | None) -> int:
        return max(usage.input, cap or 0)

    def error(self, rejection: Rejection) -> tuple[int, Json]:
        status, kind, code = _ERRORS.get(rejection.reason, (400, _INVALID, rejection.code))
        message, param = rejection.message, rejection.param
        if rejection.reason == "credit":
            message = "The account has no credit left. Check your plan and billing details."
        elif rejection.reason == "daily":
            message = f"Rate limit reached on requests per day (RPD). {message}"
        elif status == 429:
            kind, param = "tokens" if "tokens" in (param or "") else kind, None
        return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def rate_headers(self, gauges: Mapping[str, Gauge]) -> dict[str, str]:
        headers = {}
        for name in gauges.keys() & {"requests", "tokens"}:
            headers[f"x-ratelimit-limit-{name}"] = str(gauges[name].limit)
            headers[f"x-ratelimit-remaining-{name}"] = str(gauges[name].remaining)
            headers[f"x-ratelimit-reset-{name}"] = _duration(gauges[name].reset)
        return headers

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return super().retry_headers(seconds) | {"retry-after-ms": str(math.ceil(seconds * 1000))}

    def _fill(self, prompt: Prompt, body: Json, content: list[Json]) -> Prompt:
        """The content, the cache marks and the sampling parameters, which both APIs treat alike."""
        marks = []
        for block in content:
            prompt.parts += self._parts(block, body)
            if "prompt_cache_breakpoint" in block:
                marks.append(len(prompt.parts))
        version = gpt_version(prompt.model)
        explicit = bool(marks or "prompt_cache_options" in body)
        if explicit and version and version < _EXPLICIT_CACHE_FROM:
            raise _unsupported("prompt_cache_options")
        if explicit or (version and version >= _EXPLICIT_CACHE_FROM):
            only_marked = (body.get("prompt_cache_options") or {}).get("mode") == "explicit"
            prompt.marks = marks if only_marked else [*marks, len(prompt.parts)]
        prompt.temperature = body.get("temperature")
        if _reasons(prompt.model) and prompt.temperature not in (None, 1):
            message = "Unsupported value: this model takes only the default 'temperature'."
            raise Rejection("invalid", message, param="temperature", code="unsupported_value")
        if body.get("stream"):
            raise _unsupported("stream")
        return prompt

    def _parts(self, block: Json, body: Json) -> list[Part]:
        raise Rejection("invalid", f"Invalid content type {block['type']!r}.", code="invalid_value")


class Chat(_OpenAI):
    name = "chat"

    def _read(self, body: Json, headers: Headers, prompt: Prompt) -> Prompt:
        if "max_tokens" in body and _reasons(prompt.model):
            raise _unsupported("max_tokens")
        prompt.cap = body.get("max_completion_tokens", body.get("max_tokens"))
        messages = required(body, "messages", list)
        return self._fill(
            prompt, body, [block for message in messages for block in blocks(message["content"])]
        )

    def _parts(self, block: Json, body: Json) -> list[Part]:
        match block["type"]:
            case "text":
                return [required(block, "text", str)]
            case "image_url":
                image = required(block, "image_url", dict)
                return [attachments.picture(attachments.inline(image["url"]), image.get("detail"))]
            case "video":
                return [attachments.picture(attachments.inline(url)) for url in block["video"]]
            case "video_url":
                video = required(block, "video_url", dict)
                data = attachments.inline(video["url"])
                if video["url"].startswith("data:video/jpeg"):
                    return [attachments.picture(frame) for frame in data.split(",")]
                server_wide = body.get("media_io_kwargs", {}).get("video", {})
                fps = video.get("fps") or block.get("fps") or server_wide.get("fps") or 1
                return [attachments.film(attachments.decoded(data), fps)]
        return super()._parts(block, body)

    def reply(self, answer: Answer) -> Json:
        refused = answer.finish == "refusal"
        message = {
            "role": "assistant",
            "content": None if refused else answer.text,
            "refusal": answer.text if refused else None,
        }
        finish = "length" if answer.finish == "length" else "stop"
        return {
            "id": f"chatcmpl-{answer.id}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": answer.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
            "usage": _usage(answer.usage, "prompt", "completion"),
        }


class AzureChat(Chat):
    name = "azure"
    max_images = 50

    def error(self, rejection: Rejection) -> tuple[int, Json]:
        status, body = super().error(rejection)
        if rejection.reason == "blocked":
            body["error"] |= {
                "code": "content_filter",
                "innererror": {"code": "ResponsibleAIPolicyViolation"},
            }
        elif rejection.reason == "model":
            body["error"]["code"] = "DeploymentNotFound"
        return status, body


class Responses(_OpenAI):
    name = "responses"

    def _read(self, body: Json, headers: Headers, prompt: Prompt) -> Prompt:
        prompt.cap = body.get("max_output_tokens")
        items = [{"content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        contents = [body.get("instructions"), *(item["content"] for item in items)]
        return self._fill(prompt, body, [block for each in contents for block in blocks(each, "input_text")])

    def _parts(self, block: Json, body: Json) -> list[Part]:
        if block["type"] in ("input_text", "output_text"):
            return [required(block, "text", str)]
        if block["type"] == "input_image":
            url = required(block, "image_url", str)
            return [attachments.picture(attachments.inline(url), block.get("detail"))]
        return super()._parts(block, body)

    def reply(self, answer: Answer) -> Json:
        cut = answer.finish == "length"
        status = "incomplete" if cut else "completed"
        content: Json = {"type": "output_text", "text": answer.text, "annotations": []}
        if answer.finish == "refusal":
            content = {"type": "refusal", "refusal": answer.text}
        output: list[Json] = []
        if answer.usage.reasoning:
            output.append({"type": "reasoning", "id": f"rs_{answer.id}", "summary": []})
        if answer.text:
            message = {"type": "message", "id": f"msg_{answer.id}", "role": "assistant", "status": status}
            output.append(message | {"content": [content]})
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": answer.model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _usage(answer.usage, "input", "output"),
        }


class AzureResponses(Responses):
    name = "azure-responses"
    max_images = AzureChat.max_images


def _usage(usage: Usage, sent: str, received: str) -> Json:
    return {
        f"{sent}_tokens": usage.input,
        f"{received}_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        f"{sent}_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        f"{received}_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _reasons(model: str) -> bool:
    """One of OpenAI's own reasoning models. A router's `openai/gpt-5` is more forgiving."""
    return bool(re.match(r"o\d|gpt-[5-9]", model))


def _unsupported(param: str) -> Rejection:
    message = f"Unsupported parameter: '{param}' is not supported with this model."
    return Rejection("invalid", message, param=param, code="unsupported_parameter")


def _duration(seconds: float) -> str:
    minutes, milliseconds = divmod(math.ceil(seconds * 1000), 60_000)
    if minutes:
        return f"{minutes}m{milliseconds / 1000:g}s"
    return f"{milliseconds}ms" if milliseconds < 1000 else f"{milliseconds / 1000:g}s"
