"""Folding each protocol's stream into the JSON that it sends unstreamed, so that one reader serves both."""

from abc import abstractmethod
from collections import defaultdict
from typing import ClassVar

from asynceval.core.text import well_formed
from asynceval.providers.base import Stream
from asynceval.providers.bodies import Json
from asynceval.providers.events import Event, EventParser
from asynceval.providers.parsing import parse_json, table, tables


class Fold(Stream):
    fields: ClassVar[Json] = {"stream": True}
    """What a request adds to ask for a stream."""
    has_last_event: ClassVar[bool] = True
    """The end mark is an event of its own, which follows the finish reason."""

    def __init__(self) -> None:
        self.body: Json = {}
        self.error: Json | None = None
        """The event that reported one, with the error under `error`."""
        self.begun = self.unreadable = False
        self.finished = False
        """The finish reason has come."""
        self._parser = EventParser()
        self._texts: defaultdict[str, list[str]] = defaultdict(list)

    @staticmethod
    def path(unstreamed: str) -> str:
        return unstreamed

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def whole(self) -> Json: ...

    def feed(self, chunk: bytes) -> bool:
        taken = sum(map(self._take, self._parser.feed(chunk)))
        self.conclusive = bool(self.error) or (self.finished and (self.done or not self.has_last_event))
        return taken > 0

    def close(self) -> None:
        """Some servers leave out the blank line after their last event. One that is cut short is dropped."""
        unreadable = self.unreadable
        self.feed(b"\n\n\n")
        self.unreadable = unreadable

    def _take(self, event: Event) -> bool:
        """Whether it was more than a heartbeat."""
        if self.done or event.name == b"ping":
            return False
        if event.data == b"[DONE]":
            self.done = True
            return True
        try:
            data = parse_json(event.data)
        except ValueError:
            data = event.data.decode(errors="replace")
        if event.name == b"error" or table(data).get("type") == "error" or _reports_error(data):
            self.error = data if isinstance(data, dict) and data.get("error") else {"error": data}
            self.done = True
        elif not isinstance(data, dict):
            self.unreadable = True  # A piece of the answer may have been in it.
        elif not data or data.get("type") in ("ping", "keepalive"):
            return False
        else:
            self.begun = True
            self.add(data)
        return True

    def _append(self, name: str, text: object) -> None:
        if isinstance(text, str):
            self._texts[name].append(text)

    def _text(self, name: str) -> str:
        return well_formed("".join(self._texts[name]))  # Two events can each hold half of a character.


def _reports_error(data: object) -> bool:
    return isinstance(data, dict) and bool(data.get("error") or data.get("object") == "error")


def _filled(data: object) -> Json:
    """A later event's null, or empty text, leaves what an earlier one said."""
    return {name: value for name, value in table(data).items() if value not in (None, "", {})}


class ChatFold(Fold):
    fields: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    def __init__(self) -> None:
        super().__init__()
        self._choice: Json = {}

    def add(self, event: Json) -> None:
        choice = next(iter(tables(event.get("choices"))), {})
        self.body |= _filled({"usage": choice.get("usage")}) | _filled(event)
        self._choice |= _filled(choice)
        self.finished = bool(self._choice.get("finish_reason") or self._choice.get("error"))
        self.done = bool(self._choice.get("error"))
        delta = table(choice.get("delta") or choice.get("message"))
        for name in ("content", "refusal", "reasoning_content", "reasoning"):
            self._append(name, delta.get(name))
        for detail in tables(delta.get("reasoning_details")):
            self._append("details", detail.get("text") or detail.get("summary"))
        for part in tables(delta.get("content")):
            self._append("content", part.get("text") if part.get("type") == "text" else None)
            for thought in (
                part.get("thinking"),
                *(each.get("text") for each in tables(part.get("thinking"))),
            ):
                self._append("details", thought)

    def whole(self) -> Json:
        message = {name: self._text(name) for name in ("content", "refusal", "reasoning_content")}
        message["reasoning"] = self._text("reasoning") or self._text("details")
        return self.body | {"choices": [self._choice | {"message": message}]}


class UnaskedUsageFold(ChatFold):
    """For hosts that send the usage anyway, and may refuse the field that asks for it."""

    fields: ClassVar[Json] = {"stream": True}


class ResponsesFold(Fold):
    def add(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self.body.setdefault("output", []).append(event.get("item"))
        elif event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            response = table(event.get("response"))
            # Some gateways do not repeat the items here.
            self.body = response | {"output": response.get("output") or self.body.get("output", [])}
            self.done = self.finished = True

    def whole(self) -> Json:
        return self.body


class MessagesFold(Fold):
    @staticmethod
    def path(unstreamed: str) -> str:
        return unstreamed.replace(":rawPredict", ":streamRawPredict")

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self.body = table(event.get("message"))
            case "content_block_start" | "content_block_delta":
                block = table(event.get("content_block") or event.get("delta"))
                if block.get("type") == "thinking" and self._texts["thinking"]:
                    self._append("thinking", "\n\n")
                for name in ("text", "thinking"):
                    self._append(name, block.get(name) or None)
            case "message_delta":
                # Its counts are totals so far. Without them, those of the start would price one token.
                counts = _filled(event.get("usage"))
                usage = table(self.body.get("usage")) | {"output_tokens": None} | counts
                self.body |= _filled(event.get("delta")) | {"usage": usage}
                self.finished = bool(self.body.get("stop_reason"))
            case "message_stop":
                self.done = True

    def whole(self) -> Json:
        return self.body | {
            "content": [{"type": name, name: self._text(name)} for name in ("thinking", "text")]
        }


class GenerateContentFold(Fold):
    fields: ClassVar[Json] = {}
    has_last_event = False

    def __init__(self) -> None:
        super().__init__()
        self._candidate: Json = {}

    @staticmethod
    def path(unstreamed: str) -> str:
        return unstreamed.replace(":generateContent", ":streamGenerateContent?alt=sse")

    def add(self, event: Json) -> None:
        candidate = next(iter(tables(event.get("candidates"))), {})
        self.body |= _filled(event)
        self._candidate |= _filled(candidate)
        for part in tables(table(candidate.get("content")).get("parts")):
            self._append("thought" if part.get("thought") else "text", part.get("text"))
        self.finished = bool(self._blocked or self._candidate.get("finishReason"))

    @property
    def _blocked(self) -> object:
        return table(self.body.get("promptFeedback")).get("blockReason")

    def whole(self) -> Json:
        parts = [{"text": self._text("thought"), "thought": True}, {"text": self._text("text")}]
        answered = self._candidate.get("finishReason")
        return self.body | {
            "candidates": [self._candidate | {"content": {"parts": parts}}] if answered else []
        }
