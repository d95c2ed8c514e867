"""Alibaba's DashScope (Model Studio), which serves the Qwen models."""

from asynceval.core.framing import HostSampling
from asynceval.providers.base import Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import UNKNOWN_REASONING, Compatible
from asynceval.providers.error_rules import (
    BLOCKED,
    BLOCKED_AFTER_WORK,
    NO_CREDIT,
    OVER_CONTEXT,
    THROTTLED,
    TOO_LARGE,
    Rule,
)
from asynceval.providers.names import version
from asynceval.providers.parsing import tokens

_DATA_URI_BYTES = 10 * 1024 * 1024 - 32
_FILTERED = "data_?inspection_?failed"


class DashScope(Compatible):
    description = "Alibaba DashScope (Qwen), with native video"
    default_base_url = "https://dashscope.aliyuncs.com/compatible-mode/v1"
    base_url_env = "DASHSCOPE_COMPATIBLE_BASE_URL"
    key_envs = ("DASHSCOPE_API_KEY",)
    key_required = True
    output_cap_field = "max_completion_tokens"
    video_fps_field = "beside"
    usual_frame_sampling = HostSampling(2, least_frames=4)
    hard_limits = Limits(
        images=250,
        image_bytes=_DATA_URI_BYTES,
        video_bytes=_DATA_URI_BYTES,
        least_video_seconds=2,
        video_fps=(0.1, 10),
    )
    error_rules = (
        Rule(NO_CREDIT, code=r"Arrearage|AllocationQuota\.FreeTierOnly|.*BillOverdue|CommodityNotPurchased"),
        Rule(NO_CREDIT, (403, 429), message=r"free (allocated )?(quota|tier)"),
        # Here this is the limit on tokens a minute, not an empty account.
        Rule(THROTTLED, (429,), code="insufficient_quota"),
        Rule(BLOCKED_AFTER_WORK, code=_FILTERED, message="^output"),
        Rule(BLOCKED, code=_FILTERED),
        Rule(OVER_CONTEXT, (400,), message="range of input length"),
        Rule(TOO_LARGE, (400,), message="exceeded limit on max"),
    )

    def needs_stream(self) -> bool:
        return any(family in self.base_model for family in ("qwq", "qvq", "omni"))

    def reasoning_beyond_cap(self) -> int:
        """Before Qwen 4, `max_tokens` leaves reasoning out, and not all models surely take the other."""
        extra = self.model.extra_body
        if extra.get("enable_thinking") is False or (version(self.base_model, "qwen") or 0) >= 4:
            return 0
        return tokens(extra.get("thinking_budget")) or UNKNOWN_REASONING

    def reasoning(self, effort: str) -> Json:
        return {"enable_thinking": False} if effort == "none" else super().reasoning(effort)
