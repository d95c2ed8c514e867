"""Gemini's generateContent."""

import re
from collections.abc import Callable
from typing import Any

from asynceval.simulator import attachments
from asynceval.simulator.exchange import Answer, Part, Prompt, Reason, Rejection
from asynceval.simulator.protocols.base import Headers, Json, Protocol, required

_EXHAUSTED = (429, "RESOURCE_EXHAUSTED")
_ERRORS: dict[Reason, tuple[int, str]] = {
    "model": (404, "NOT_FOUND"),
    "missing": (404, "NOT_FOUND"),
    "credit": _EXHAUSTED,
    "daily": _EXHAUSTED,
    "rate": _EXHAUSTED,
    "over_quota": _EXHAUSTED,
    "server": (500, "INTERNAL"),
    "overloaded": (503, "UNAVAILABLE"),
    "file_gone": (403, "PERMISSION_DENIED"),
    "file_not_ready": (400, "FAILED_PRECONDITION"),
}
_RPC = "type.googleapis.com/google.rpc."
_DAILY_DELAY = 34.0
"""A spent daily quota advises a short wait too, which misleads a client that reads only the delay."""


class Gemini(Protocol):
    name = "gemini"
    family = "gemini"
    max_images = 3600
    max_request_mb = 100
    max_batch_mb = 2000
    key_header = "x-goog-api-key"

    def __init__(self, read_file: Callable[[str, str], bytes]) -> None:
        self._read_file = read_file

    def _read(self, body: Json, headers: Headers, prompt: Prompt) -> Prompt:
        body = camel_cased(body)
        config = body.get("generationConfig") or {}
        prompt.cap, prompt.temperature = config.get("maxOutputTokens"), config.get("temperature")
        system = [body["systemInstruction"]] if body.get("systemInstruction") else []
        for content in system + required(body, "contents", list):
            prompt.parts += [self._part(part, config, self.key(headers)) for part in content["parts"]]
        if len(prompt.films) > 10:
            raise Rejection("invalid", "A request may hold at most 10 videos.")
        return prompt

    def _part(self, part: Json, config: Json, key: str) -> Part:
        if "text" in part:
            return str(required(part, "text", str))
        level = (part.get("mediaResolution") or {}).get("level") or config.get("mediaResolution")
        detail = level.removeprefix("MEDIA_RESOLUTION_").lower() if level else None
        if "fileData" in part:
            data = self._read_file(key, part["fileData"]["fileUri"])
        elif part["inlineData"]["mimeType"].startswith("image/"):
            return attachments.picture(part["inlineData"]["data"], detail)
        else:
            data = attachments.decoded(part["inlineData"]["data"])
        window = part.get("videoMetadata") or {}
        start, end = (_seconds(window.get(name)) for name in ("startOffset", "endOffset"))
        return attachments.film(data, window.get("fps", 1), start or 0, end, detail)

    def reply(self, answer: Answer) -> Json:
        usage = answer.usage
        counts = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.input + usage.output,
            "promptTokensDetails": usage.audio and [{"modality": "AUDIO", "tokenCount": usage.audio}],
        }
        # Google's JSON leaves out whatever is zero or empty.
        body: Json = {
            "usageMetadata": {name: count for name, count in counts.items() if count},
            "modelVersion": answer.model,
            "responseId": answer.id,
        }
        if answer.finish == "blocked":
            return body | {"promptFeedback": {"blockReason": "OTHER"}}
        content: Json = {"role": "model"}
        if answer.text and answer.finish != "refusal":
            content["parts"] = [{"text": answer.text}]
        finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[answer.finish]
        return body | {"candidates": [{"content": content, "finishReason": finish, "index": 0}]}

    def error(self, rejection: Rejection) -> tuple[int, Json]:
        code, status = _ERRORS.get(rejection.reason, (400, "INVALID_ARGUMENT"))
        error: Json = {"code": code, "message": rejection.message, "status": status}
        if rejection.reason == "auth":
            error["details"] = [{"@type": f"{_RPC}ErrorInfo", "reason": "API_KEY_INVALID"}]
        elif rejection.reason == "credit":
            error["message"] = "Your prepayment credits are depleted."
        elif code == 429:
            daily = rejection.reason == "daily"
            unit = "InputTokens" if rejection.param == "tokens" else "Requests"
            quota = f"Generate{unit}Per{'Day' if daily else 'Minute'}PerProjectPerModel"
            error["message"] += " You are over your quota: check your plan and billing details."
            error["details"] = [{"@type": f"{_RPC}QuotaFailure", "violations": [{"quotaId": quota}]}]
            if rejection.retry_after is not None:
                delay = _DAILY_DELAY if daily else rejection.retry_after + 0.001
                error["details"].append({"@type": f"{_RPC}RetryInfo", "retryDelay": f"{delay:.3f}s"})
        return code, {"error": error}

    def retry_headers(self, seconds: float) -> dict[str, str]:
        return {}


def camel_cased(value: Any) -> Any:
    """Google's APIs take `inline_data` for `inlineData`, and its own SDK mixes the two."""
    if isinstance(value, list):
        return [camel_cased(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), name): item
        if name == "metadata"
        else camel_cased(item)
        for name, item in value.items()
    }


def _seconds(offset: str | None) -> float | None:
    if offset is not None and not offset.endswith("s"):
        raise Rejection("invalid", "An offset is seconds with an 's', such as '12.5s'.")
    return None if offset is None else float(offset[:-1])
