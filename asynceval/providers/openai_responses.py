"""The shapes of OpenAI's Responses API."""

from asynceval.core.reply import Reply, Service, Usage
from asynceval.core.request import Image, Part, Text
from asynceval.core.settings import Model
from asynceval.providers.bodies import Inline, Json, given
from asynceval.providers.compatible import JPEG_URL
from asynceval.providers.json_provider import no_video
from asynceval.providers.parsing import lowered, string, table, tables, texts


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
    items = tables(data.get("output"))
    parts = [
        part
        for item in items
        if item.get("type") == "message" and item.get("phase") != "commentary"
        for part in tables(item.get("content"))
    ]
    thoughts = (
        text
        for item in items
        if item.get("type") == "reasoning"
        for text in texts(item.get("content")) or texts(item.get("summary"))
    )
    refusals = [part for part in parts if part.get("type") == "refusal"]
    answers = [part for part in parts if part.get("type") == "output_text"]
    return Reply(
        text="".join(texts(refusals, "refusal") if refusals else texts(answers)),
        reasoning="\n\n".join(thoughts),
        status="refused" if refusals else "answered",
        finish=string(table(data.get("incomplete_details")).get("reason")) or string(data.get("status")),
        usage=usage,
        service=Service(lowered(data.get("service_tier"))),
        model=string(data.get("model")),
        request_id=request_id or string(data.get("id")),
    )
