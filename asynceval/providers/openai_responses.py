"""The shapes of OpenAI's Responses API."""

from asynceval.core.reply import Reply, ReplyStatus, Usage
from asynceval.core.request import Image, Part, Text
from asynceval.core.settings import Model
from asynceval.providers.bodies import Inline, Json, given
from asynceval.providers.compatible import JPEG_URL
from asynceval.providers.json_provider import no_video
from asynceval.providers.parsing import reply_status, string, table, tables

_ENDINGS: dict[str, ReplyStatus] = {"content_filter": "blocked"}


def settings(model: Model) -> Json:
    return given(
        model=model.model_id,
        instructions=model.system or None,
        max_output_tokens=model.max_output_tokens,
        temperature=model.temperature,
        top_p=model.top_p,
        reasoning={"effort": model.reasoning_effort} if model.reasoning_effort else None,
    )


def content(part: Part, detail: str | None) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Image):
        # The schema requires `detail`; auto is what it means to leave it out.
        return {"type": "input_image", "image_url": Inline(part.base64, JPEG_URL), "detail": detail or "auto"}
    raise no_video()


def reply(data: Json, usage: Usage | None, request_id: str | None) -> Reply:
    parts = [
        part
        for item in data["output"]
        if item.get("type") == "message" and item.get("phase") != "commentary"
        for part in tables(item.get("content"))
    ]
    text = "".join(part["text"] for part in parts if part.get("type") == "output_text")
    refusals = [string(part.get("refusal")) or "" for part in parts if part.get("type") == "refusal"]
    state = string(data.get("status"))
    finish = string(table(data.get("incomplete_details")).get("reason")) or state
    status = reply_status(text, finish, _ENDINGS)
    if refusals:
        text, status = "".join(refusals), "refused"
    elif state == "incomplete" and status != "blocked":
        status = "truncated"
    return Reply(
        text=text,
        status=status,
        finish=finish,
        usage=usage,
        model=string(data.get("model")),
        request_id=request_id or string(data.get("id")),
    )
