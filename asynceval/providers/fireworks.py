"""Fireworks AI."""

from asynceval.providers.base import Limits
from asynceval.providers.compatible import Compatible
from asynceval.providers.limits import MB
from asynceval.providers.quota_headers import OPENAI_STYLE, quota_headers


class Fireworks(Compatible):
    description = "Fireworks AI; NAME is as in accounts/fireworks/models/model"
    default_base_url = "https://api.fireworks.ai/inference/v1"
    base_url_env = "FIREWORKS_BASE_URL"
    key_envs = ("FIREWORKS_API_KEY",)
    key_required = True
    price_list = "fireworks"
    hard_limits = Limits(images=30, request_bytes=10 * MB)
    quota_headers = OPENAI_STYLE + quota_headers(
        "x-ratelimit-{field}-tokens-{kind}", {"prompt": "input_tokens", "generated": "output_tokens"}
    )
