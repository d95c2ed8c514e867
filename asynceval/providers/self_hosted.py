"""Servers that users run themselves. Their limits are their operator's settings, so none is assumed."""

from asynceval.core.reply import Action, Cause
from asynceval.core.request import Part, Shape, Video
from asynceval.providers.bodies import Inline, Json
from asynceval.providers.compatible import Compatible
from asynceval.providers.error_rules import Remedy, Rule

_VLLM_FRAMES = 32
_OLLAMA_CONTEXT = 4096
_BLIND = Remedy(Action.STOP, Cause.REQUEST, "Start the server with the model's --mmproj file.")
_TEXT_MODEL = Remedy(Action.STOP, Cause.REQUEST, "Choose a model that takes images.")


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

    def request_notices(self, shape: Shape) -> list[str]:
        keeps = (
            f"vLLM keeps {_VLLM_FRAMES} frames of a video, at any rate, unless it was "
            """started with --media-io-kwargs '{"video": {"num_frames": -1}}'."""
        )
        return super().request_notices(shape) + ([keeps] if shape.videos else [])


class SGLang(SelfHosted):
    description = "An SGLang server; needs --base-url"
    base_url_env = "SGLANG_BASE_URL"
    key_envs = ("SGLANG_API_KEY",)
    video_fps_field = "inside"


class LlamaCpp(SelfHosted):
    description = "llama.cpp's server, started with the model's mmproj"
    default_base_url = "http://localhost:8080/v1"
    base_url_env = "LLAMA_CPP_BASE_URL"
    key_envs = ("LLAMA_API_KEY",)
    link_schemes = ()
    error_rules = (Rule(_BLIND, message="input is not supported.*mmproj"),)

    def content(self, part: Part) -> Json:
        if isinstance(part, Video):
            return {"type": "input_video", "input_video": {"data": Inline(part.base64)}}
        return super().content(part)


class Ollama(Compatible):
    description = "An Ollama server"
    takes_video = False
    default_base_url = "http://localhost:11434/v1"
    base_url_env = "OLLAMA_BASE_URL"
    key_envs = ("OLLAMA_API_KEY",)
    error_rules = (Rule(_TEXT_MODEL, message="required for image input|not support (image|multimodal)"),)

    def request_notices(self, shape: Shape) -> list[str]:
        tokens = self.estimate(shape).expected
        if self.options.context_window or tokens <= _OLLAMA_CONTEXT:
            return super().request_notices(shape)
        return [
            f"A request has about {tokens:,} tokens, and Ollama's context can be as small as "
            f"{_OLLAMA_CONTEXT:,}. It may cut the rest in silence. Raise its OLLAMA_CONTEXT_LENGTH, "
            f"and give that as {self.model.flag('provider-option')} context_window=N."
        ]
