"""vLLM and SGLang servers. Their limits are their operator's settings, so none is assumed."""

from asynceval.providers.bodies import Json
from asynceval.providers.compatible import Compatible


class SelfHosted(Compatible):
    def reasoning(self, effort: str) -> Json:
        # Most open models switch thinking in their chat template; a few read the effort.
        switch = {"chat_template_kwargs": {"enable_thinking": effort != "none"}}
        return switch if effort == "none" else switch | super().reasoning(effort)


class VLLM(SelfHosted):
    description = "A vLLM server; needs --base-url"
    base_url_env = "VLLM_BASE_URL"
    key_envs = ("VLLM_API_KEY",)
    video_fps_field = "media_io_kwargs"


class SGLang(SelfHosted):
    description = "An SGLang server; needs --base-url"
    base_url_env = "SGLANG_BASE_URL"
    key_envs = ("SGLANG_API_KEY",)
    video_fps_field = "inside"
