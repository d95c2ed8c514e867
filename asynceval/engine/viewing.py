"""What one run's model sees: the benchmark's protocol, with the user's changes and any ablation."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from asynceval.core.errors import UsageError
from asynceval.core.framing import FrameRule, VideoRule
from asynceval.core.question import Question
from asynceval.core.settings import Ablation, Config
from asynceval.engine.party import Party
from asynceval.tasks.base import Task


@dataclass(frozen=True, kw_only=True)
class Viewing:
    input: Literal["frames", "video"]
    frame_rule: FrameRule
    video_rule: VideoRule
    share_frames: bool
    thin_frames: bool
    image_limit: int | None
    """The provider's, if frames are thinned to it."""
    ablation: Ablation | None
    seed: int

    @classmethod
    def choose(cls, task: Task, party: Party, config: Config) -> "Viewing":
        provider = party.provider
        needs_frames = config.ablation in ("random-frame", "shuffled-frames")
        about_frames = needs_frames or config.frames or config.share_frames or config.thin_frames
        if config.input == "video" and about_frames:
            raise UsageError(
                "--frames, --share-frames, --thin-frames and the frame ablations need --input frames. "
                "With --input video, set the sampling rate with --fps."
            )
        if config.input == "video" and not provider.takes_video:
            raise UsageError(f"{party.model.provider} does not take video. Use --input frames.")
        by_default = task.native_video and provider.prefers_video and not about_frames
        shown = config.input or ("video" if by_default else "frames")
        if config.audio and shown == "frames":
            raise UsageError("Frames carry no audio. Add --input video, or leave out --audio.")
        frame_rule = task.frame_rule
        if config.frames:
            frame_rule = replace(frame_rule, count=config.frames, fps=None)
        frame_rule = replace(frame_rule, **_given(config, "fps", "max_side", "quality"))
        return cls(
            input=shown,
            frame_rule=frame_rule,
            video_rule=replace(task.video_rule, **_given(config, "fps", "max_side", "audio")),
            share_frames=config.share_frames,
            thin_frames=config.thin_frames,
            image_limit=provider.limits(frame_rule.count).images if config.thin_frames else None,
            ablation=config.ablation,
            seed=config.seed,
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
            "share_frames": self.share_frames,
            "thin_frames": self.image_limit or self.thin_frames,
            "ablation_seed": self.draws_at_random and str(self.seed),
        }
        return always | {name: value for name, value in if_set.items() if value}

    def deviations(self, task: Task, party: Party) -> list[str]:
        found = [f"Ablation: {self.ablation}."] if self.ablation else []
        if not task.has_protocol:
            return found
        expected = "video" if task.native_video and party.provider.prefers_video else "frames"
        if self.input != expected:
            found.append(f"The input is {self.input}; the protocol sends {expected} to such a model.")
        ours, theirs, names = (
            (self.frame_rule, task.frame_rule, ("count", "fps", "max_side", "quality"))
            if self.input == "frames"
            else (self.video_rule, task.video_rule, ("fps", "max_side", "audio"))
        )
        for name in names:
            if (used := getattr(ours, name)) != (asked := getattr(theirs, name)):
                found.append(f"{_TITLES[name]}: {_shown(used)}, where the protocol has {_shown(asked)}.")
        if self.share_frames:
            found.append(f"A question's views share {self.frame_rule.count} frames.")
        if self.thin_frames:
            limit = f" ({self.image_limit} images a request)" if self.image_limit else ""
            found.append(f"Frames are thinned evenly where the provider's limits demand it{limit}.")
        return found


_TITLES = {
    "count": "Frames",
    "fps": "Frames a second",
    "max_side": "Longer side in pixels",
    "quality": "JPEG quality",
    "audio": "Audio",
}


def _given(config: Config, *names: str) -> dict[str, Any]:
    return {name: getattr(config, name) for name in names if getattr(config, name) is not None}


def _shown(value: float | None) -> str:
    if isinstance(value, bool):
        return "kept" if value else "dropped"
    return "no such rule" if value is None else f"{value:g}"
