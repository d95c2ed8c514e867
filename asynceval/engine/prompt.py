"""What a model sees: the protocol with the user's changes, and each question's request under it."""

import math
import random
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any, Literal

from asynceval.core.digest import digest
from asynceval.core.errors import UsageError, VideoError
from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.links import link_scheme, linked_video
from asynceval.core.question import Clip, Question
from asynceval.core.request import Image, ImagesShape, Part, Request, Shape, Text, Video, VideoShape
from asynceval.core.settings import Ablation, Condition
from asynceval.media import MediaLibrary
from asynceval.media.shapes import frames_shape, image_size, video_shape
from asynceval.providers.base import Provider
from asynceval.providers.hosted import HostedModel
from asynceval.store.placing import CLIP_FPS
from asynceval.tasks.graded import GradedTask

# Room for the text that goes around the media, which a shape has to guess.
_BYTES_PER_VIEW = 160
_BYTES_PER_LINE = 16
_TITLES = {
    "count": "Frames",
    "fps": "Frames a second",
    "max_side": "Longer side in pixels",
    "quality": "JPEG quality",
    "audio": "Audio",
}

Views = Sequence[Sequence[Image | Video]]
Shown = tuple[Question, Views, list[Image]]
"""A question or an example, with the media of its clips and its still images."""


@dataclass(frozen=True, kw_only=True)
class Viewing:
    input: Literal["frames", "video"]
    frame_rule: FrameRule
    video_rule: VideoRule
    share_frames: bool
    thin_frames: bool
    image_limit: int | None
    """The provider's, if frames are thinned to it."""
    timestamps: bool | Literal["spans"]
    """Whether frames are preceded by their times: always, never, or for the questions that ask for a span."""
    ablation: Ablation | None
    seed: int

    @classmethod
    def choose(
        cls, task: GradedTask, provider: Provider, condition: Condition, seed: int, *, spans: bool
    ) -> "Viewing":
        """`spans` says that some question asks when something happens."""
        needs_frames = condition.ablation in ("random-frame", "shuffled-frames")
        about_frames = needs_frames or condition.frames or condition.share_frames or condition.thin_frames
        if condition.input == "video" and about_frames:
            raise UsageError(
                "--frames, --share-frames, --thin-frames and the frame ablations need --input frames. "
                "With --input video, set the sampling rate with --fps."
            )
        if condition.input == "video" and not provider.takes_video:
            raise UsageError(f"{provider.model.provider} does not take video. Use --input frames.")
        by_default = (
            task.native_video and provider.prefers_video and not (about_frames or condition.timestamps)
        )
        shown = condition.input or ("video" if by_default else "frames")
        if condition.audio and shown == "frames":
            raise UsageError("Frames carry no audio. Add --input video, or leave out --audio.")
        if condition.timestamps and shown == "video":
            raise UsageError("--timestamps labels frames. Add --input frames, or leave it out.")
        timestamps: bool | Literal["spans"] = "spans" if spans else False
        frame_rule = task.frame_rule
        if condition.frames:
            frame_rule = replace(frame_rule, count=condition.frames, fps=None)
        frame_rule = replace(frame_rule, **_given(condition, "fps", "max_side", "quality"))
        video_rule = replace(task.video_rule, **_given(condition, "fps", "max_side", "audio"))
        sampling = None if condition.every_frame else provider.host_frame_sampling(video_rule.fps)
        return cls(
            input=shown,
            frame_rule=frame_rule,
            video_rule=replace(video_rule, sampling=sampling),
            share_frames=condition.share_frames,
            thin_frames=condition.thin_frames,
            image_limit=provider.limits(frame_rule.count).thinned_images if condition.thin_frames else None,
            timestamps=timestamps if condition.timestamps is None else condition.timestamps,
            ablation=condition.ablation,
            seed=seed,
        )

    @property
    def blind(self) -> bool:
        return self.ablation == "no-video"

    @property
    def draws_at_random(self) -> bool:
        return self.ablation in ("random-frame", "shuffled-frames")

    def rule_for(self, question: Question) -> FrameRule:
        """A lower count is spread over the whole clip again, never cut from its end."""
        views, count = max(1, len(question.clips)), self.frame_rule.count
        if self.share_frames:
            count //= views
        if self.image_limit:
            count = min(count, self.image_limit // views)
        return (
            self.frame_rule
            if count == self.frame_rule.count
            else replace(self.frame_rule, count=max(1, count))
        )

    @property
    def settings(self) -> dict[str, Any]:
        frames = self.input == "frames"
        rule = self.frame_rule if frames else self.video_rule
        always = {
            "input": self.input,
            "frames": self.frame_rule.count if frames else None,
            "fps": rule.fps and float(rule.fps),
            "max_side": rule.max_side,
            "quality": self.frame_rule.quality if frames else None,
            "ablation": self.ablation,
        }
        if_set = {
            "audio": not frames and self.video_rule.audio,
            "as_is": not frames and self.video_rule.as_is,
            CLIP_FPS: not frames and (rate := self.video_rule.sampling) and float(rate.fps),
            "timestamps": frames and self.timestamps,
            "share_frames": self.share_frames,
            "thin_frames": self.image_limit or self.thin_frames,
            "ablation_seed": self.draws_at_random and str(self.seed),
        }
        return always | {name: value for name, value in if_set.items() if value}

    def deviations(self, task: GradedTask, provider: Provider) -> list[str]:
        found = [f"Ablation: {self.ablation}."] if self.ablation else []
        if task.needs_sound and not (self.input == "video" and self.video_rule.audio):
            found.append("No sound is sent, though the questions need it. Use --input video.")
        if not task.has_protocol:
            return found
        expected = "video" if task.native_video and provider.prefers_video else "frames"
        if self.input != expected:
            found.append(f"The input is {self.input}; the protocol sends {expected} to such a model.")
        ours, theirs, names = (
            (self.frame_rule, task.frame_rule, ("count", "fps", "max_side", "quality"))
            if self.input == "frames"
            else (self.video_rule, task.video_rule, ("fps", "max_side", "audio"))
        )
        for name in names:
            if (used := getattr(ours, name)) != (asked := getattr(theirs, name)):
                if name == "fps" and used is None and self.input == "frames":
                    count = self.frame_rule.count
                    found.append(f"{count} evenly spaced frames; the protocol takes {asked:g} a second.")
                else:
                    found.append(f"{_TITLES[name]}: {_shown(used)}, where the protocol has {_shown(asked)}.")
        if self.input == "frames" and self.timestamps is True:
            found.append("Each frame is preceded by its time.")
        if self.share_frames:
            found.append(f"A question's views share {self.frame_rule.count} frames.")
        if self.thin_frames:
            limit = f" ({self.image_limit} images a request)" if self.image_limit else ""
            found.append(f"Frames are thinned evenly where the provider's limits demand it{limit}.")
        return found


@dataclass(frozen=True)
class Prompter:
    task: GradedTask
    viewing: Viewing
    model: HostedModel

    def with_every_frame(self) -> "Prompter":
        rule = replace(self.viewing.video_rule, sampling=None)
        return replace(self, viewing=replace(self.viewing, video_rule=rule))

    def clips(self, question: Question) -> tuple[Clip, ...]:
        return () if self.viewing.blind else question.clips

    def has_media(self, question: Question) -> bool:
        return bool(self.clips(question) or question.images) or any(map(self.has_media, question.examples))

    def stamps_frames(self, question: Question) -> bool:
        stamps = self.viewing.timestamps
        return self.viewing.input == "frames" and (question.grader == "span" if stamps == "spans" else stamps)

    def announce(self, question: Question, media: MediaLibrary) -> None:
        """Lets each source be decoded once for all its questions."""
        as_frames = self.viewing.input == "frames"
        for shown in (*question.examples, question):
            for clip in self.clips(shown):
                if not link_scheme(clip.source.path):
                    media.expect(clip, self.viewing.rule_for(shown) if as_frames else self.viewing.video_rule)

    def preamble(self, question: Question) -> list[Part]:
        """All that precedes the prompt when no media is shown."""
        parts: list[Part] = []
        for example in question.examples:
            parts += [*self.task.arrange(example, []), Text(self.task.example(example))]
        return parts + self.task.arrange(question, [])

    def text_request(self, question: Question) -> Request:
        return Request([*self.preamble(question), Text(self.task.prompt(question))])

    async def request(
        self, question: Question, trial: int, media: MediaLibrary, leases: AsyncExitStack
    ) -> tuple[Request, list[list[float]]]:
        """The request, valid until `leases` closes, and its frames' times: the question's, then examples'."""
        shown: list[Shown] = []
        viewing, hold = self.viewing, leases.enter_async_context
        for one in (*question.examples, question):
            views: Views
            if viewing.input == "video":
                views = [
                    [self._linked(clip) or await hold(media.video(clip, viewing.video_rule))]
                    for clip in self.clips(one)
                ]
            else:
                views = [await hold(media.frames(clip, viewing.rule_for(one))) for clip in self.clips(one)]
            shown.append((one, views, [await hold(media.still(at, viewing.frame_rule)) for at in one.images]))
        if viewing.thin_frames:
            shown = self._thin_to_fit(shown)
        if viewing.draws_at_random:
            shown = [(one, self._ablate(one, trial, views), stills) for one, views, stills in shown]
        sent = (view for _, views, _ in (shown[-1], *shown[:-1]) for view in views)
        times = [[round(part.time, 3) for part in view if isinstance(part, Image)] for view in sent]
        return self._assemble(shown), times if viewing.input == "frames" else []

    async def shape(self, question: Question, media: MediaLibrary) -> Shape:
        """Reads headers only. Raises VideoError."""
        if not self.has_media(question):
            return self.text_request(question).shape
        viewing, text_bytes = self.viewing, 0
        images: list[ImagesShape] = []
        videos: list[VideoShape] = []
        for one in (*question.examples, question):
            text = self.task.prompt(one) if one is question else self.task.example(one)
            text_bytes += len(text.encode()) + _BYTES_PER_VIEW * (len(one.clips) + len(one.images))
            text_bytes += sum(len(line.encode()) + _BYTES_PER_LINE for _, line in one.subtitles)
            for clip in self.clips(one):
                if linked := self._linked(clip):
                    videos.append(linked.shape)
                    continue
                info = await media.info(clip.source)
                if viewing.input == "video":
                    videos.append(video_shape(info, clip, viewing.video_rule))
                    continue
                frames = frames_shape(info, clip, viewing.rule_for(one))
                images.append(replace(frames, count=1) if viewing.ablation == "random-frame" else frames)
                text_bytes += _BYTES_PER_LINE * images[-1].count * self.stamps_frames(one)
            for still in one.images:
                info = await media.info(still)
                images.append(
                    ImagesShape(*image_size(info.width, info.height, viewing.frame_rule.max_side), 1)
                )
        return Shape(text_bytes, images, videos)

    async def check_limits(self, question: Question, media: MediaLibrary) -> None:
        provider, name, rule = self.model.provider, self.model.settings.name, self.viewing.rule_for(question)
        shown = (*question.examples, question)
        views = sum(len(self.clips(one)) for one in shown)
        most = views * rule.count + sum(len(one.images) for one in shown)
        limits = provider.limits(most)
        if self.viewing.input == "video":
            if views > (limits.videos or views):
                raise UsageError(
                    f"Question {question.id} has {views} videos, and {name} takes {limits.videos} in a "
                    "request. Use --input frames."
                )
            return
        if most <= (limits.images or most) and (rule.max_side or math.inf) <= (limits.image_side or math.inf):
            return  # No header need be read.
        try:
            images = (await self.shape(question, media)).images
        except VideoError:
            return  # It fails by name when its turn comes.
        count, side = sum(view.count for view in images), max(max(view.width, view.height) for view in images)
        limits = provider.limits(count)
        if limits.images and count > limits.images and not self.viewing.thin_frames:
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

    def _linked(self, clip: Clip) -> Video | None:
        return linked_video(clip, self.viewing.video_rule.fps) if link_scheme(clip.source.path) else None

    def _assemble(self, shown: Sequence[Shown]) -> Request:
        parts: list[Part] = []
        for place, (question, views, stills) in enumerate(shown, 1):
            arranged = self.task.arrange(question, views)
            parts += _stamped(arranged, question, views) if self.stamps_frames(question) else arranged
            for number, still in enumerate(stills, 1):
                parts += [Text(f"Image {number}:"), still] if views or len(stills) > 1 else [still]
            parts.append(Text((self.task.prompt if place == len(shown) else self.task.example)(question)))
        return Request(parts)

    def _thin_to_fit(self, shown: list[Shown]) -> list[Shown]:
        """For limits on bytes, which only the encoded frames can be checked against."""
        for count in range(max((len(view) for _, views, _ in shown for view in views), default=0), 0, -1):
            thinned: list[Shown] = [
                (one, [_evenly(view, count) for view in views], stills) for one, views, stills in shown
            ]
            if self.model.provider.check(self._assemble(thinned)) is None:
                return thinned
        return shown

    def _ablate(self, question: Question, trial: int, views: Views) -> Views:
        dice = random.Random(digest(self.viewing.seed, question.id, trial))
        if self.viewing.ablation == "random-frame":
            return [[dice.choice(view)] for view in views]
        return [dice.sample(view, len(view)) for view in views]


def _stamped(parts: list[Part], question: Question, views: Views) -> list[Part]:
    """Times count from the clip's start. They rise over shuffled frames too, or would undo the shuffle."""
    times: dict[int, float] = {}
    for clip, view in zip(question.clips, views, strict=False):
        frames = [part for part in view if isinstance(part, Image)]
        rising = sorted(max(0.0, frame.time - (clip.start or 0)) for frame in frames)
        times |= zip(map(id, frames), rising, strict=True)
    stamped: list[Part] = []
    for part in parts:
        stamped += [Text(f"[{times[id(part)]:.1f} s]"), part] if id(part) in times else [part]
    return stamped


def _evenly(images: Sequence[Image | Video], count: int) -> Sequence[Image | Video]:
    if count >= len(images):
        return images
    if count == 1:
        return [images[len(images) // 2]]
    return [images[round(step * (len(images) - 1) / (count - 1))] for step in range(count)]


def _given(condition: Condition, *names: str) -> dict[str, Any]:
    return {name: getattr(condition, name) for name in names if getattr(condition, name) is not None}


def _shown(value: float | None) -> str:
    if isinstance(value, bool):
        return "kept" if value else "dropped"
    return "no limit" if value is None else f"{value:g}"
