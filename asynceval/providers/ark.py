"""Volcengine Ark, which serves the Seed models."""

from asynceval.core.framing import HostSampling
from asynceval.providers.base import Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import CapField, Compatible
from asynceval.providers.error_rules import (
    BLOCKED,
    BLOCKED_AFTER_WORK,
    NO_CREDIT,
    OVER_CONTEXT,
    THROTTLED,
    Rule,
)
from asynceval.providers.limits import MB, as_base64

_LONGEST_OUTPUT = 65_536
"""The most that `max_completion_tokens` takes. `max_tokens` takes more, and leaves reasoning out."""


class Ark(Compatible):
    description = "Volcengine Ark (Seed), with native video"
    default_base_url = "https://ark.cn-beijing.volces.com/api/v3"
    base_url_env = "ARK_BASE_URL"
    key_envs = ("ARK_API_KEY",)
    key_required = True
    video_fps_field = "inside"
    usual_frame_sampling = HostSampling(1, least_frames=16)
    hard_limits = Limits(
        request_bytes=64 * MB,
        image_bytes=as_base64(10 * MB),
        image_pixels=36_000_000,
        least_image_side=15,
        video_bytes=as_base64(50 * MB),
        video_fps=(0.2, 5),
    )
    error_rules = (
        Rule(BLOCKED_AFTER_WORK, code="Output.*(SensitiveContentDetected|RiskDetection).*"),
        Rule(BLOCKED, code=".*(SensitiveContentDetected|RiskDetection).*"),
        Rule(OVER_CONTEXT, code="OutofContextError"),
        # The code of a spent quota also stands for a full queue.
        Rule(THROTTLED, code="QuotaExceeded", message="queue"),
        Rule(NO_CREDIT, code="AccountOverdueError|SetLimitExceeded|QuotaExceeded"),
    )

    @property
    def cap_field_in_use(self) -> CapField:
        fits = self.model.max_output_tokens <= _LONGEST_OUTPUT
        return self.options.output_cap_field or ("max_completion_tokens" if fits else "max_tokens")

    def reasoning_beyond_cap(self) -> int:
        return 0 if self.cap_field_in_use == "max_completion_tokens" else _LONGEST_OUTPUT

    def reasoning(self, effort: str) -> Json:
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, **super().reasoning(effort)}
