"""Every setting of a run, as a few frozen objects. Flags, TOML files and the Python API all end here."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from asynceval.core.records import Extraction

Positive = Annotated[float, Field(gt=0, le=10**12)]
Count = Annotated[int, Field(gt=0, le=10**9)]
Dollars = Annotated[float, Field(ge=0)]
Ablation = Literal["no-video", "random-frame", "shuffled-frames"]
_FREE_TABLES = ("extra_body", "provider_options", "headers")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*")
    @classmethod
    def _storable(cls, value: Any, field: ValidationInfo) -> Any:
        """As a run folder will hold it, so that a tuple or a date compares equal when it is read back."""
        if not isinstance(value, str | Path) and field.field_name not in _FREE_TABLES:
            return value
        try:
            stored = orjson.loads(orjson.dumps(str(value) if isinstance(value, Path) else value))
        except TypeError:
            raise ValueError("it must be valid UTF-8 text, or values that JSON can hold") from None
        return value if isinstance(value, Path) else stored


class Price(Settings):
    """Dollars per million tokens. Also written "IN,OUT[,CACHED[,CACHE_WRITE]]", or as a list."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_figures(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = [figure.strip().lstrip("$") for figure in value.split(",")]
        if isinstance(value, dict | cls):
            return value
        if not isinstance(value, list | tuple) or not 2 <= len(value) <= 4:
            raise ValueError("write it as IN,OUT in dollars per million tokens, such as 1.25,10")
        return dict(zip(cls.model_fields, value, strict=False))


class Endpoint(Settings):
    """One address and key, with its quota. What is not given is learnt from the provider."""

    base_url: str | None = None
    api_key_env: str | None = None
    """The variable that holds the key, if not the provider's standard one."""
    token_command: str | None = Field(default=None, repr=False)
    """Prints a token that expires, in place of a key. Never stored: a run folder must not run anything."""
    rpm: Positive | None = None
    tpm: Positive | None = None
    output_tpm: Positive | None = None
    rpd: Count | None = None
    concurrency: Count | None = None
    account: str | None = None
    """Endpoints that name the same account draw on one quota."""

    @field_validator("base_url")
    @classmethod
    def _web_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("it must start with http:// or https://, as in http://localhost:8000/v1")
        return url.strip().rstrip("/")


class Model(Endpoint):
    """A model or a judge: what to send it, and where. Only the parameters that are set are sent."""

    name: str
    """PROVIDER/NAME."""
    label: str | None = None
    checkpoint: str | None = None
    """Part of the model's identity, for a server whose weights change under one name. It is not sent."""
    max_output_tokens: Count = 8192
    temperature: Annotated[float, Field(ge=0)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    reasoning_effort: str | None = None
    system: str | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """Merged into the request's JSON, table by table."""
    provider_options: dict[str, Any] = Field(default_factory=dict)
    """Settings of one provider, which checks them."""
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    """Never stored, since they can hold keys."""
    max_images: Count | None = None
    """Replaces the provider's limit on images in a request."""
    max_request_mb: Positive | None = None
    prompt_cache: bool = True
    price: Price | None = None
    endpoints: tuple[Endpoint, ...] = ()
    """Several addresses or keys. Each takes what it leaves unset from the model."""
    stream: bool | None = None
    """If not given, replies are streamed only where the host needs it. It is no part of a key."""
    timeout: Positive = 600
    """Seconds for one attempt, from sending to the reply's last byte; for a stream, of silence."""
    max_attempts: Count = 6
    patience: Positive = 600
    """Seconds that an endpoint may stay down or rate-limited before the run stops."""
    wait_for_reset: bool = False
    """Wait out a spent daily quota instead of stopping."""

    @field_validator("name")
    @classmethod
    def _provider_and_name(cls, name: str) -> str:
        provider, _, model_id = name.strip().partition("/")
        if not provider or not model_id:
            raise ValueError("write it as PROVIDER/NAME, such as openai-compatible/my-model")
        return name.strip()

    def flag(self, name: str) -> str:
        """How a message spells one of these settings, such as `base-url`."""
        return f"--{name}"

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def model_id(self) -> str:
        return self.name.partition("/")[2]

    @property
    def members(self) -> list[Endpoint]:
        inherited = {name: getattr(self, name) for name in Endpoint.model_fields}
        return [
            Endpoint(**inherited | endpoint.model_dump(exclude_none=True))
            for endpoint in self.endpoints or [Endpoint()]
        ]


class Judge(Model):
    def flag(self, name: str) -> str:
        return f"--judge-{name}"


class Condition(Settings):
    """What the model sees. What is not set follows the benchmark's protocol."""

    input: Literal["frames", "video"] | None = None
    frames: Count | None = None
    fps: Positive | None = None
    max_side: Annotated[int, Field(ge=16, le=10**9)] | None = None
    quality: Annotated[int, Field(ge=1, le=100)] | None = None
    audio: bool | None = None
    every_frame: bool = False
    """A clip keeps the frames that the host will not sample, too."""
    share_frames: bool = False
    """The frame count is a total for all of a question's views, not a count for each."""
    thin_frames: bool = False
    """Send fewer frames, evenly over the clip, where the provider's limits demand it."""
    timestamps: bool | None = None
    ablation: Ablation | None = None
    trials: Count = 1


class Sampling(Settings):
    """Which questions are asked."""

    data: Path | None = None
    revision: str | None = None
    sample: Count | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] = 0
    stratify: tuple[str, ...] | None = None
    where: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    ids: tuple[str, ...] = ()
    rotate_options: bool = False
    by_video: bool = False
    """Draw about five questions on one video at a time, which share the prompt cache."""


class Decoding(Settings):
    cache_dir: Path | None = None
    cache_gb: Positive = 20
    workers: Count | None = None
    ray: str | None = None


class Invocation(Decoding):
    """What all the runs of one command share."""

    budget: Dollars | None = None
    batch: bool = False
    abandon_batches: bool = False
    batch_poll: Positive = 30
    """The longest wait between two looks at a batch, in seconds."""
    out: Path | None = None
    reuse: tuple[Path, ...] = ()
    """Folders to copy matching replies and verdicts from."""


class Config(Condition, Sampling, Invocation):
    """One task, the models to ask and the limits to keep. A suite is a list of these."""

    task: str
    title: str | None = None
    """What tables call the benchmark. It tells apart two uses of one task in a suite."""
    task_options: dict[str, Any] = Field(default_factory=dict)
    templates: dict[str, Path] = Field(default_factory=dict)
    models: tuple[Model, ...] = ()
    judge: Judge | None = None
    extraction: Extraction = "auto"
    pass_mark: str | None = None
    precision: Annotated[float, Field(gt=0, lt=50)] | None = None
    reference: tuple[Path, ...] = ()
    """Folders of other runs, whose results narrow the full-benchmark interval."""

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
