"""Turns a question into a request, or into the shape of one without decoding anything."""

import random
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError, VideoError
from asynceval.core.question import Question
from asynceval.core.request import Image, Request, Shape, Text, Video
from asynceval.engine.party import Party
from asynceval.engine.viewing import Viewing
from asynceval.media import MediaLibrary
from asynceval.media.shapes import frames_shape, video_shape
from asynceval.tasks.base import Task

# Room for the text that a task puts around the media, which a shape has to guess.
_BYTES_PER_VIEW = 160
_BYTES_PER_SUBTITLE = 16


@dataclass(frozen=True)
class Composer:
    task: Task
    viewing: Viewing
    party: Party
    media: MediaLibrary

    def announce(self, questions: Iterable[Question]) -> None:
        """Lets each source be decoded once for all its questions."""
        if self.viewing.input == "frames" and not self.viewing.blind:
            for question in questions:
                for clip in question.clips:
                    self.media.expect(clip, self.viewing.rule_for(question))

    def shows_video(self, question: Question) -> bool:
        return bool(question.clips) and not self.viewing.blind

    def text_request(self, question: Question) -> Request:
        return Request([*self.task.arrange(question, []), Text(self.task.prompt(question))])

    async def request(
        self, question: Question, trial: int, leases: AsyncExitStack
    ) -> tuple[Request, list[list[float]]]:
        """The request and the times of its frames. Its media is valid until `leases` closes."""
        if not self.shows_video(question):
            return self.text_request(question), []
        if self.viewing.input == "video":
            rule = self.viewing.video_rule
            clips = [[await leases.enter_async_context(self.media.video(c, rule))] for c in question.clips]
            return self._with_views(question, clips), []
        frame_rule = self.viewing.rule_for(question)
        views = [await leases.enter_async_context(self.media.frames(c, frame_rule)) for c in question.clips]
        if self.viewing.thin_frames:
            views = self._thin_to_fit(question, views)
        if self.viewing.draws_at_random:
            views = self._ablate(question, trial, views)
        times = [[round(image.time, 3) for image in view] for view in views]
        return self._with_views(question, views), times

    async def shape(self, question: Question) -> Shape:
        """Reads headers only. Raises VideoError."""
        if not self.shows_video(question):
            return self.text_request(question).shape
        text_bytes = (
            len(self.task.prompt(question).encode())
            + _BYTES_PER_VIEW * len(question.clips)
            + sum(len(line.encode()) + _BYTES_PER_SUBTITLE for _, line in question.subtitles)
        )
        headers = [(await self.media.info(clip.source), clip) for clip in question.clips]
        if self.viewing.input == "video":
            return Shape(text_bytes, videos=[video_shape(*head, self.viewing.video_rule) for head in headers])
        images = [frames_shape(*head, self.viewing.rule_for(question)) for head in headers]
        if self.viewing.ablation == "random-frame":
            images = [replace(view, count=1) for view in images]
        return Shape(text_bytes, images)

    async def check_limits(self, questions: Iterable[Question]) -> None:
        """Refuses a protocol that cannot fit the provider, before anything is spent."""
        provider, name = self.party.provider, self.party.model.name
        for question in filter(self.shows_video, questions):
            views, rule = len(question.clips), self.viewing.rule_for(question)
            limits = provider.limits(views * rule.count)
            if self.viewing.input == "video":
                if views > (limits.videos or views):
                    raise UsageError(
                        f"Question {question.id} has {views} videos, and {name} takes {limits.videos} in a "
                        "request. Use --input frames."
                    )
                continue
            may_be_too_many = limits.images and views * rule.count > limits.images
            may_be_too_large = limits.image_side and not (
                rule.max_side and rule.max_side <= limits.image_side
            )
            if may_be_too_many or may_be_too_large:
                await self._check_headers(question)

    async def _check_headers(self, question: Question) -> None:
        try:
            images = (await self.shape(question)).images
        except VideoError:
            return  # It fails by name when its turn comes.
        count = sum(view.count for view in images)
        side = max(max(view.width, view.height) for view in images)
        limits, name = self.party.provider.limits(count), self.party.model.name
        if limits.images and count > limits.images:
            raise UsageError(
                f"Question {question.id} needs {count} frames, and {name} takes {limits.images} images in a "
                "request. Add --thin-frames to send as many as fit, evenly over each clip (the results say "
                "so), or --max-images if your limit is higher."
            )
        if limits.image_side and side > limits.image_side:
            raise UsageError(
                f"Question {question.id} has {side} px frames, and {name} takes {limits.image_side} "
                f"px at most in a request of {count} images. Add --max-side {limits.image_side}."
            )

    def _with_views(self, question: Question, views: Sequence[Sequence[Image | Video]]) -> Request:
        return Request([*self.task.arrange(question, views), Text(self.task.prompt(question))])

    def _thin_to_fit(self, question: Question, views: list[list[Image]]) -> list[list[Image]]:
        """For limits on bytes, which only the encoded frames can be checked against."""
        for count in range(max(map(len, views)), 0, -1):
            thinned = [_evenly(view, count) for view in views]
            if self.party.provider.check(self._with_views(question, thinned)) is None:
                return thinned
        return views

    def _ablate(self, question: Question, trial: int, views: list[list[Image]]) -> list[list[Image]]:
        dice = random.Random(digest(self.viewing.seed, question.id, trial))
        if self.viewing.ablation == "random-frame":
            return [[dice.choice(view)] for view in views]
        return [dice.sample(view, len(view)) for view in views]


def _evenly(images: list[Image], count: int) -> list[Image]:
    if count >= len(images):
        return images
    if count == 1:
        return [images[len(images) // 2]]
    return [images[round(step * (len(images) - 1) / (count - 1))] for step in range(count)]
