"""Volcengine Ark, which serves the Seed models."""

from asynceval.providers.base import Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import Compatible
from asynceval.providers.error_rules import BLOCKED, BLOCKED_AFTER_WORK, NO_CREDIT, THROTTLED, TOO_LARGE, Rule
from asynceval.providers.limits import MB, as_base64


class Ark(Compatible):
    description = "Volcengine Ark (Seed), with native video"
    default_base_url = "https://ark.cn-beijing.volces.com/api/v3"
    base_url_env = "ARK_BASE_URL"
    key_envs = ("ARK_API_KEY",)
    key_required = True
    video_fps_field = "inside"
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
        Rule(TOO_LARGE, code="OutofContextError"),
        # The code of a spent quota also stands for a full queue.
        Rule(THROTTLED, code="QuotaExceeded", message="queue"),
        Rule(NO_CREDIT, code="AccountOverdueError|SetLimitExceeded|QuotaExceeded"),
    )

    def reasoning(self, effort: str) -> Json:
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, **super().reasoning(effort)}
