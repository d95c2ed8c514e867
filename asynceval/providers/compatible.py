"""The Chat Completions protocol, as any server speaks it. The hosts' presets subclass this."""

import re
from dataclasses import replace
from typing import ClassVar, Literal

from asynceval.core.framing import HostSampling
from asynceval.core.reply import Failure, Reply, Service, Usage
from asynceval.core.request import Image, Part, Request, Text, Video
from asynceval.providers.base import Access, Billing
from asynceval.providers.bodies import Inline, Json, given
from asynceval.providers.endings import is_known_trouble, no_reply
from asynceval.providers.json_provider import JsonProvider, no_video
from asynceval.providers.options import Options
from asynceval.providers.parsing import lowered, number, string, table, tables, texts, tokens
from asynceval.providers.streams import ChatFold, Fold
from asynceval.providers.tokens import Family, family_of

JPEG_URL = b"data:image/jpeg;base64,"
MP4_URL = b"data:video/mp4;base64,"
CapField = Literal["max_tokens", "max_completion_tokens"]
FpsField = Literal["none", "inside", "beside", "media_io_kwargs"]
UNKNOWN_REASONING = 32_768
"""Tokens reserved for reasoning at a host whose output cap is not known to cover it."""
_GAVE_UP = ("error", "abort")


class ChatOptions(Options):
    detail: Literal["auto", "low", "high", "original"] | None = None
    output_cap_field: CapField | None = None


class HostOptions(ChatOptions):
    video_fps_field: FpsField | None = None


def openai_usage(usage: Json, input_name: str, output_name: str) -> Usage | None:
    """Chat Completions and Responses count alike, under different names."""
    prompt, output = tokens(usage.get(input_name)), tokens(usage.get(output_name))
    if not (prompt or output) or usage.get(input_name) is None or usage.get(output_name) is None:
        return None
    inputs, outputs = table(usage.get(input_name + "_details")), table(usage.get(output_name + "_details"))
    reasoning = tokens(outputs.get("reasoning_tokens") or usage.get("reasoning_tokens"))
    # Some hosts leave reasoning out of the output, and it shows only in the total.
    output = max(output, reasoning, tokens(usage.get("total_tokens")) - prompt)
    cached = min(prompt, tokens(inputs.get("cached_tokens")))
    written = min(prompt - cached, tokens(inputs.get("cache_write_tokens")))
    return Usage(prompt, output, cached, written, reasoning, min(prompt, tokens(inputs.get("audio_tokens"))))


def _answer(content: object) -> str:
    if isinstance(content, list):
        return "".join(texts([part for part in tables(content) if part.get("type") == "text"]))
    if not isinstance(content, str | None):
        raise TypeError("the message's content is not text")
    return string(content) or ""


def _finish(choice: Json) -> str | None:
    """Gateways turn reasons that the protocol lacks into `stop`, and keep the model's own beside it."""
    finish, kept = string(choice.get("finish_reason")), table(choice.get("provider_specific_fields"))
    native = lowered(choice.get("native_finish_reason") or kept.get("native_finish_reason")) or ""
    return native if finish == "stop" and (native in _GAVE_UP or is_known_trouble(native)) else finish


def _reasoning(message: Json) -> str:
    """Hosts that fill several of these fields repeat themselves, so the first is taken."""
    details, parts = message.get("reasoning_details"), tables(message.get("content"))
    return (
        string(message.get("reasoning_content"))
        or string(message.get("reasoning"))
        or "\n\n".join(texts(details) or texts(details, "summary"))
        or "".join(
            texts(parts, "thinking") or (text for part in parts for text in texts(part.get("thinking")))
        )
    )


class Compatible(JsonProvider):
    description = "Any Chat Completions server; needs --base-url, and no key"
    takes_video = True
    link_schemes: tuple[str, ...] = ("http", "https")
    # Not OpenAI's own variables: that key must not go to whichever server is named.
    base_url_env: ClassVar[str | None] = "OPENAI_COMPATIBLE_BASE_URL"
    key_envs: ClassVar[tuple[str, ...]] = ("OPENAI_COMPATIBLE_API_KEY",)
    key_required = False
    base_url_suffixes: ClassVar[tuple[str, ...]] = ("/chat/completions",)
    options_type: ClassVar[type[Options]] = HostOptions
    options: ChatOptions
    output_cap_field: ClassVar[CapField] = "max_tokens"
    video_fps_field: ClassVar[FpsField] = "none"
    usual_frame_sampling: ClassVar[HostSampling | None] = None
    """Only for hosts that keep to the rate that they are sent. A self-hosted server may not."""
    uncapped_reasoning: ClassVar[int] = 0

    def path(self, access: Access) -> str:
        return "/chat/completions"

    def stream_fold(self) -> type[Fold]:
        return ChatFold

    def reasoning_beyond_cap(self) -> int:
        """The tokens that the model may think for, and be billed, on top of the output cap."""
        return self.uncapped_reasoning

    def own_billing(self) -> Billing:
        is_off = self.model.reasoning_effort == "none" or re.search("instruct|non-reasoning", self.base_model)
        return replace(super().own_billing(), uncapped_output=0 if is_off else self.reasoning_beyond_cap())

    def token_family(self) -> Family:
        return family_of(self.base_model, self.options.detail)

    @property
    def cap_field_in_use(self) -> CapField:
        return self.options.output_cap_field or self.output_cap_field

    def settings(self) -> Json:
        model = self.model
        fields = given(model=model.model_id, temperature=model.temperature, top_p=model.top_p)
        fields[self.cap_field_in_use] = model.max_output_tokens
        return fields | (self.reasoning(model.reasoning_effort) if model.reasoning_effort else {})

    def reasoning(self, effort: str) -> Json:
        """The fields that ask for this much reasoning."""
        return {"reasoning_effort": effort}

    def mark_cache(self, fields: Json, last_shared: Json, key: str) -> None:
        """Add the host's cache marks to the request's fields, or to the last part of the shared prefix."""

    def content(self, part: Part) -> Json:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text}
        if isinstance(part, Image):
            image = given(url=Inline(part.base64, JPEG_URL), detail=self.options.detail)
            return {"type": "image_url", "image_url": image}
        if not self.takes_video:
            raise no_video()
        url = part.link.source.url if part.link else Inline(part.base64, MP4_URL)
        video: Json = {"type": "video_url", "video_url": {"url": url}}
        if part.fps and self._fps_field in ("inside", "beside"):
            (video["video_url"] if self._fps_field == "inside" else video)["fps"] = part.fps
        return video

    def host_frame_sampling(self, fps: float | None) -> HostSampling | None:
        usual = self.usual_frame_sampling if self._fps_field == self.video_fps_field else None
        return usual and HostSampling(fps or usual.fps, usual.least_frames)

    @property
    def _fps_field(self) -> FpsField:
        chosen = self.options.video_fps_field if isinstance(self.options, HostOptions) else None
        return chosen or self.video_fps_field

    def prompt(self, request: Request) -> Json:
        parts = request.parts
        messages: list[Json] = [{"role": "system", "content": self.model.system}] if self.model.system else []
        fields: Json = {"messages": messages}
        if len(parts) == 1 and isinstance(parts[0], Text):
            # Servers of text-only models may refuse a list of parts.
            messages.append({"role": "user", "content": parts[0].text})
            return fields
        content = [self.content(part) for part in parts]
        messages.append({"role": "user", "content": content})
        if (mark := self.cache_mark(request)) is not None:
            self.mark_cache(fields, content[mark], str(request.cache_key))
        rates = (part.fps for part in parts if isinstance(part, Video))
        if self._fps_field == "media_io_kwargs" and (fps := next(rates, None)):
            fields["media_io_kwargs"] = {"video": {"fps": fps}}
        return fields

    def reported_cost(self, usage: Json) -> float | None:
        return number(usage.get("cost"))

    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        counts = table(data.get("usage"))
        usage, cost = openai_usage(counts, "prompt_tokens", "completion_tokens"), self.reported_cost(counts)
        if data.get("error") or data.get("object") == "error":
            return self.failed_midway(data, usage, cost)
        bill = Reply(
            text="",
            usage=usage,
            cost=cost,
            service=Service(lowered(data.get("service_tier"))),
            model=string(data.get("model")),
            request_id=request_id or string(data.get("id")),
        )
        if not (data.get("choices") if usage else data["choices"]):
            return no_reply(bill, self.model)
        choice = data["choices"][0]
        finish = _finish(choice)
        if choice.get("error") or finish in _GAVE_UP:
            error = choice.get("error") or f"The server gave up on the reply (finish_reason: {finish})"
            return self.failed_midway(error, usage, cost)
        message = table(choice.get("message"))
        refusal = string(message.get("refusal"))
        reply = replace(
            bill,
            text=refusal or _answer(message.get("content")),
            reasoning=_reasoning(message),
            status="refused" if refusal else "answered",
            finish=finish,
        )
        result = self.by_finish_reason(reply)
        is_missing = not message and isinstance(result, Reply) and result.status == "empty"
        return no_reply(bill, self.model) if is_missing else result
