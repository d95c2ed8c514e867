"""Alibaba's DashScope (Model Studio), which serves the Qwen models."""

from asynceval.providers.base import Limits
from asynceval.providers.bodies import Json
from asynceval.providers.compatible import Compatible
from asynceval.providers.error_rules import BLOCKED, BLOCKED_AFTER_WORK, NO_CREDIT, THROTTLED, TOO_LARGE, Rule

_DATA_URI_BYTES = 10 * 1024 * 1024 - 32
_FILTERED = "data_?inspection_?failed"


class DashScope(Compatible):
    description = "Alibaba DashScope (Qwen), with native video"
    default_base_url = "https://dashscope.aliyuncs.com/compatible-mode/v1"
    base_url_env = "DASHSCOPE_COMPATIBLE_BASE_URL"
    key_envs = ("DASHSCOPE_API_KEY",)
    key_required = True
    video_fps_field = "beside"
    hard_limits = Limits(
        images=250, image_bytes=_DATA_URI_BYTES, video_bytes=_DATA_URI_BYTES, least_video_seconds=2
    )
    error_rules = (
        Rule(NO_CREDIT, code=r"Arrearage|AllocationQuota\.FreeTierOnly|.*BillOverdue|CommodityNotPurchased"),
        Rule(NO_CREDIT, (403, 429), message=r"free (allocated )?(quota|tier)"),
        # Here this is the limit on tokens a minute, not an empty account.
        Rule(THROTTLED, (429,), code="insufficient_quota"),
        Rule(BLOCKED_AFTER_WORK, code=_FILTERED, message="^output"),
        Rule(BLOCKED, code=_FILTERED),
        Rule(TOO_LARGE, (400,), message="range of input length|exceeded limit on max"),
    )

    def reasoning(self, effort: str) -> Json:
        return {"enable_thinking": False} if effort == "none" else super().reasoning(effort)
