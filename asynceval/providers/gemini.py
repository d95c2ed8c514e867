"""The Gemini API's generateContent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from asynceval.core.errors import UsageError
from asynceval.core.framing import HostSampling
from asynceval.core.reply import Action, Cause, Failure, Reply, Service, Usage
from asynceval.core.request import Image, Part, Request, Text, Video
from asynceval.core.settings import Model, Positive
from asynceval.providers.base import Access, Billing, Limits, QuotaRules
from asynceval.providers.bodies import Inline, Json, container, given
from asynceval.providers.endings import no_reply
from asynceval.providers.error_rules import BAD_KEY, Remedy, Rule
from asynceval.providers.gemini_batches import GeminiBatches
from asynceval.providers.gemini_files import FILE_GONE, GeminiFiles, Upload
from asynceval.providers.json_provider import JsonProvider
from asynceval.providers.limits import MB, as_base64
from asynceval.providers.names import maker_billing, maker_cache_minimum, version
from asynceval.providers.options import BatchOptions, Options
from asynceval.providers.parsing import lowered, string, table, tables, texts, tokens
from asynceval.providers.steps import path_of
from asynceval.providers.streams import Fold, GenerateContentFold
from asynceval.providers.tokens import Family
from asynceval.providers.tokens import Gemini as GeminiTokens

_HARMS = ("HARASSMENT", "HATE_SPEECH", "SEXUALLY_EXPLICIT", "DANGEROUS_CONTENT")
_NO_FIXED_RATE = Remedy(Action.STOP, Cause.REQUEST, "Set {provider-option} media_processing=omit.")


class GenerateContentOptions(Options):
    media_resolution: Literal["low", "medium", "high"] | None = None
    media_processing: Literal["static", "agentic", "auto", "omit"] | None = None
    thinking_budget: Annotated[int, Field(ge=-1)] | None = None
    safety: Literal["off", "block_none", "block_only_high", "block_medium_and_above"] | None = None


class GeminiOptions(GenerateContentOptions, BatchOptions):
    neutral: ClassVar[tuple[str, ...]] = ("api_version", "upload", "inline_mb")

    api_version: Literal["v1beta", "v1", "v1alpha"] = "v1beta"
    upload: Upload = "auto"
    inline_mb: Positive = 15


def _offset(seconds: float | None) -> str | None:
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s" if seconds else None


def _usage(usage: Json) -> Usage | None:
    if usage.get("promptTokenCount") is None:
        return None
    prompt, thoughts = tokens(usage["promptTokenCount"]), tokens(usage.get("thoughtsTokenCount"))
    details = tables(usage.get("promptTokensDetails"))
    audio = sum(tokens(detail.get("tokenCount")) for detail in details if detail.get("modality") == "AUDIO")
    return Usage(
        input=prompt + tokens(usage.get("toolUsePromptTokenCount")),
        output=tokens(usage.get("candidatesTokenCount")) + thoughts,
        cached=min(prompt, tokens(usage.get("cachedContentTokenCount"))),
        reasoning=thoughts,
        audio=min(prompt, audio),
    )


class GenerateContent(JsonProvider):
    """The protocol, at any host."""

    takes_video = True
    prefers_video = True
    link_schemes: tuple[str, ...] = ("https", "gs")
    cuts_links = True
    hard_limits = Limits(images=3600, videos=10, video_fps=(0, 24))
    error_rules: ClassVar[tuple[Rule, ...]] = (Rule(_NO_FIXED_RATE, (400,), message="media.?processing"),)
    options: GenerateContentOptions

    @property
    def _takes_processing(self) -> bool:
        # By the name, not by the model that serves it: what a run sends must not change under one key.
        return (version(self.named_model, "gemini") or 3) >= 3

    @property
    def _processing(self) -> str:
        return self.options.media_processing or ("static" if self._takes_processing else "omit")

    def host_frame_sampling(self, fps: float | None) -> HostSampling | None:
        # Otherwise the model may browse the video, and choose its own frames.
        can_browse = (version(self.base_model, "gemini") or 3) >= 3
        is_fixed = self._processing == "static" or (self._processing == "omit" and not can_browse)
        return HostSampling(fps or 1) if is_fixed else None

    def stream_fold(self) -> type[Fold]:
        return GenerateContentFold

    def own_cache_minimum(self) -> int | None:
        return maker_cache_minimum(f"gemini {self.base_model}")

    def own_billing(self) -> Billing:
        return maker_billing(f"gemini {self.base_model}")

    def token_family(self) -> Family:
        if "gemma" in self.base_model:
            return super().token_family()
        generation = table(self.model.extra_body.get("generationConfig"))
        written = string(generation.get("mediaResolution")) or self.options.media_resolution
        resolution = written and written.lower().removeprefix("media_resolution_")
        return GeminiTokens(version(self.base_model, "gemini"), resolution)

    def settings(self) -> Json:
        model, options = self.model, self.options
        effort, resolution = model.reasoning_effort, options.media_resolution
        if effort and options.thinking_budget is not None:
            raise UsageError(f"{model.name} has both a reasoning effort and a thinking_budget. Keep one.")
        thinking = given(thinkingBudget=options.thinking_budget, thinkingLevel=effort and effort.upper())
        threshold = options.safety and options.safety.upper()
        safety = [{"category": f"HARM_CATEGORY_{harm}", "threshold": threshold} for harm in _HARMS]
        return given(
            systemInstruction={"role": "user", "parts": [{"text": model.system}]} if model.system else None,
            safetySettings=safety if threshold else None,
            generationConfig=given(
                maxOutputTokens=model.max_output_tokens,
                temperature=model.temperature,
                topP=model.top_p,
                mediaResolution=resolution and f"MEDIA_RESOLUTION_{resolution.upper()}",
                thinkingConfig={"thinkingBudget": 0} if effort == "none" else thinking or None,
            ),
        )

    def _part(self, part: Part) -> Json:
        if isinstance(part, Text):
            return {"text": part.text}
        if isinstance(part, Image):
            return {"inlineData": {"mimeType": "image/jpeg", "data": Inline(part.base64)}}
        link = part.link
        uri = link.source.url if link else part.uri
        start, end = (_offset(link.start), _offset(link.end)) if link else (None, None)
        return given(
            fileData={"mimeType": f"video/{container(part)}", "fileUri": uri} if uri else None,
            inlineData=None if uri else {"mimeType": "video/mp4", "data": Inline(part.base64)},
            videoMetadata=given(fps=part.fps, startOffset=start, endOffset=end) or None,
            mediaProcessing=None if self._processing == "omit" else self._processing.upper(),
        )

    def prompt(self, request: Request) -> Json:
        return {"contents": [{"role": "user", "parts": [self._part(part) for part in request.parts]}]}

    def reply(self, data: Json, request_id: str | None) -> Reply | Failure:
        usage = _usage(counts := table(data.get("usageMetadata")))
        if data.get("error"):
            return self.failed_midway(data, usage)
        candidate = next(iter(tables(data.get("candidates"))), {})
        blocked = None if candidate else string(table(data.get("promptFeedback")).get("blockReason"))
        if not (candidate or blocked or usage):
            raise KeyError("candidates")
        finish = blocked or string(candidate.get("finishReason"))
        if finish == "PUP_LIMITED_DISABLED":
            message = f"Google has limited or disabled this account under its use policy ({finish})."
            return Failure(action=Action.STOP, cause=Cause.AUTH, message=message, status=200, usage=usage)
        parts = tables(table(candidate.get("content")).get("parts"))
        tier = lowered(counts.get("serviceTier") or counts.get("trafficType"))
        reply = Reply(
            text="".join(texts([part for part in parts if not part.get("thought")])),
            reasoning="".join(texts([part for part in parts if part.get("thought")])),
            status="blocked" if blocked else "answered",
            finish=finish,
            usage=usage,
            service=Service(tier and tier.removeprefix("on_demand_")),
            model=string(data.get("modelVersion")),
            request_id=string(data.get("responseId")),
        )
        return self.by_finish_reason(reply) if parts or finish else no_reply(reply, self.model)


class Gemini(GenerateContent):
    description = "Google's Gemini API, with native video"
    default_base_url = "https://generativelanguage.googleapis.com"
    base_url_env = "GOOGLE_GEMINI_BASE_URL"
    base_url_suffixes = ("/v1beta", "/v1")
    link_schemes = ("https",)
    key_envs = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    price_list = "google"
    quota_rules = QuotaRules(day_zone="America/Los_Angeles")
    hard_limits = replace(
        GenerateContent.hard_limits, request_bytes=100 * MB, video_bytes=as_base64(2000 * MB)
    )
    error_rules = (
        Rule(
            Remedy(Action.RETRY, Cause.FILE_NOT_READY), (400,), message=r"not in an? ACTIVE state|not ACTIVE"
        ),
        Rule(FILE_GONE, (403, 404), message=r"the File\b|\bfiles/\w"),
        Rule(BAD_KEY, (400,), message="API key (not valid|expired)|location is not supported"),
        *GenerateContent.error_rules,
    )
    shutdowns: ClassVar[Mapping[str, str]] = {
        "2026-05-25": "gemini-3.1-flash-lite-preview",
        "2026-12-15": "gemini-4-argon",
        "2027-05-07": "gemini-3.1-flash-lite",
    }
    reroutes: ClassVar[Mapping[str, str]] = {
        "gemini-2.5-pro": "gemini-3.8-flash",
        "gemini-2.5-flash": "gemini-3.5-flash-lite",
    }
    options_type: ClassVar[type[Options]] = GeminiOptions
    options: GeminiOptions
    files: GeminiFiles

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        options = self.options
        inline_mb = min(options.inline_mb, model.max_request_mb or options.inline_mb)
        self.files = GeminiFiles(self, options.api_version, options.upload, inline_mb * MB)
        self.batches = GeminiBatches(self, options, options.api_version, self._resource)

    @property
    def _resource(self) -> str:
        name = self.model.model_id
        return path_of(name if name.startswith(("models/", "tunedModels/")) else f"models/{name}")

    def path(self, access: Access) -> str:
        return f"/{self.options.api_version}/{self._resource}:generateContent"

    def header_for_bare_key(self, access: Access) -> str | None:
        return None if access.credential else "x-goog-api-key"

    def check(self, request: Request) -> str | None:
        if self.files.wanted_for(request):
            # An uploaded clip does not count towards the size of the request.
            parts = [
                replace(part, uri="files/0") if isinstance(part, Video) else part for part in request.parts
            ]
            request = replace(request, parts=parts)
        return super().check(request)
