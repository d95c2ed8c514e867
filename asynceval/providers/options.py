"""Checking the settings that belong to one provider, before anything is sent."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationError

from asynceval.core.errors import UsageError, did_you_mean
from asynceval.core.settings import Count, Model, Positive, Settings

_CAP = "a budget relies on the output cap, so set it with {max-output-tokens}"
_PROMPT = "the prompt comes from the task; change it with --template or {system}"
_ONE_REPLY = "one reply is read from each request; use --trials for more"
_WHOLE = (
    "each reply is read whole from the response to its request, or from the stream that {stream} asks for"
)
_RESERVED = {
    **dict.fromkeys(("maxtokens", "maxcompletiontokens", "maxoutputtokens"), _CAP),
    **dict.fromkeys(("messages", "input", "contents"), _PROMPT),
    **dict.fromkeys(("n", "candidatecount"), _ONE_REPLY),
    **dict.fromkeys(("stream", "background"), _WHOLE),
}


class Options(Settings):
    """What every provider takes. A subclass adds its own fields."""

    neutral: ClassVar[tuple[str, ...]] = ()
    """Those of a class's own fields that cannot change a reply, so that a run continues when they change."""

    base_model: str | None = None
    tokens_per_image: Count | None = None
    uncapped_reasoning_tokens: Annotated[int, Field(ge=0)] | None = None
    surcharge: Annotated[float, Field(ge=1, le=10)] | None = None
    normal_finish: str | None = None
    end_mark: bool = True
    max_image_mb: Positive | None = None
    max_image_side: Count | None = None
    max_videos: Count | None = None
    max_video_mb: Positive | None = None
    context_window: Count | None = None
    cache_minimum: Count | None = None
    quota_headers: bool = True
    quota_counts_output_cap: bool | None = None
    quota_counts_cached_input: bool | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        try:
            return cls.model_validate(model.provider_options)
        except ValidationError as error:
            problems = [cls._describe(str(item["loc"][0]), item["msg"]) for item in error.errors()]
            raise UsageError(f"Bad provider options for {model.name}. {' '.join(problems)}") from None

    @classmethod
    def _describe(cls, name: str, problem: str) -> str:
        if name in cls.model_fields:
            return f"'{name}': {problem.removeprefix('Value error, ')}."
        known = sorted(cls.model_fields)
        return f"There is no '{name}'.{did_you_mean(name, known)} Known: {', '.join(known)}."

    def that_shape_requests(self) -> dict[str, Any]:
        neutral = {name for base in type(self).__mro__ for name in vars(base).get("neutral", ())}
        return self.model_dump(mode="json", exclude={*neutral, *Options.model_fields}, exclude_defaults=True)


class BatchOptions(Options):
    """For a provider with a batch API. An account's queue can be smaller than one full batch."""

    neutral: ClassVar[tuple[str, ...]] = ("batch_max_requests", "batch_max_mb")

    batch_max_requests: Count | None = None
    batch_max_mb: Positive | None = None


def with_flags(advice: str, model: Model) -> str:
    """Spell each `{setting}` in our own advice as the model's flag, or the judge's."""
    return re.sub(r"\{([a-z-]+)\}", lambda found: model.flag(found[1]), advice)


def _top_fields(extra_body: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in extra_body.items():
        if name in ("generationConfig", "generation_config", "inferenceConfig") and isinstance(value, dict):
            yield from value.items()
        else:
            yield name, value


def check_extra_body(model: Model) -> None:
    for name, value in _top_fields(model.extra_body):
        reason = _RESERVED.get(name.replace("_", "").lower())
        harmless = (reason is _ONE_REPLY and value == 1) or (reason is _WHOLE and not value)
        if reason and not harmless:
            raise UsageError(
                f"The extra_body of {model.name} cannot set '{name}': {with_flags(reason, model)}."
            )


def check_headers(model: Model) -> None:
    """No message repeats a header, since a mistyped one can hold a key in either half."""
    for position, (name, value) in enumerate(model.headers.items(), 1):
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not value.isprintable():
            raise UsageError(
                f"Header {position} of {model.name} cannot be sent. "
                "Write it as NAME=VALUE, with no space or colon in the name and no line break in the value."
            )
