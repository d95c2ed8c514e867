"""Puts the trials to an endpoint: a small run for each stage, all in one folder and under one budget."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asynceval.check.evidence import Evidence, Return
from asynceval.check.findings import picture
from asynceval.check.materials import write_materials
from asynceval.check.summary import Summary, summarise
from asynceval.check.trials import OUTPUT_CAP, STAGES, STREAM_CAP, Stage, Trial, trials
from asynceval.core.errors import UsageError
from asynceval.core.reasoning import split_reasoning
from asynceval.core.reply import Cause, Usage
from asynceval.core.request import Shape
from asynceval.core.results import RunResults
from asynceval.core.settings import Config, Invocation, Model
from asynceval.engine.plan import RunPlan
from asynceval.engine.planning import make_plans
from asynceval.engine.runner import Runner
from asynceval.providers.base import Dimension, Provider
from asynceval.providers.gemini import GenerateContent
from asynceval.providers.hosted import HostedModel
from asynceval.store.history import History
from asynceval.store.reading import CHECK_TRIALS, read_records
from asynceval.store.writing import writable

MOST_REQUESTS = 20
FRAMES, SIDE = 64, 512
_FRAME_RANGE, _SIDE_RANGE = range(3, 1001), range(64, 2049)
_DEFAULTS = {"concurrency": 1, "max_attempts": 2, "patience": 30}
"""Retries count among the requests, and someone is waiting."""
_REJECTIONS = (Cause.REQUEST, Cause.TOO_LARGE, Cause.CONTEXT)
_REJECTING_STATUSES = (400, 413, 415, 422)
_LACKING_STATUSES = (200, 500, 501)
"""How a host that has answered everything else breaks on a stream or a video."""


@dataclass(frozen=True)
class Check:
    folder: Path
    invocation: Invocation
    provider: Provider
    trials: Mapping[str, Trial]
    plans: Mapping[Stage, RunPlan]

    @classmethod
    def plan(cls, given: Config, notify: Callable[[str], None]) -> "Check":
        """Writes the videos, and sends nothing. Raises UsageError."""
        if len(given.models) != 1:
            raise UsageError("Name one model to check, with --model PROVIDER/NAME.")
        (model,) = given.models
        model = model.model_copy(
            update={k: v for k, v in _DEFAULTS.items() if k not in model.model_fields_set}
        )
        hosted = HostedModel.load(model, given.replace(batch=False))
        hosted.base_urls()
        provider = hosted.provider
        if isinstance(provider, GenerateContent) and not (given.frames or given.max_side):
            model = _at_low_resolution(model, notify)
        count, side = _size(given, provider)
        name = re.sub(r"[^\w.-]+", "-", model.model_id)[-60:]
        folder = given.out or Path("runs") / f"check-{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        asked, data = trials(count), folder / CHECK_TRIALS
        with writable(folder):
            if folder.exists() and any(folder.iterdir()) and not data.is_dir():
                raise UsageError(f"{folder} holds other files than a check's. Choose another --out.")
            templates = write_materials(data, asked, side)
        shared = Config(task="custom", data=data, templates=templates, max_side=side, fps=1, models=(model,))
        shared = shared.replace(
            task_options={"answer_format": "none"}, budget=given.budget, cache_dir=given.cache_dir
        )
        # A host refuses a thinking budget that is above the cap.
        under_cap = {key: value for key, value in model.provider_options.items() if key != "thinking_budget"}
        brief = min(STREAM_CAP, model.max_output_tokens)
        offered = {"video": provider.takes_video, "stream": provider.can_stream}
        changes: dict[Stage, dict[str, Any]] = {
            "control": {"frames": count},
            "frames": {"frames": count},
            "cap": _text_only(shared, max_output_tokens=OUTPUT_CAP, provider_options=under_cap),
            "stream": _text_only(shared, stream=True, max_output_tokens=brief, provider_options=under_cap),
            "video": {"input": "video", "audio": True},
        }
        plans = {}
        for stage in STAGES:
            if offered.get(stage, True):
                ids = tuple(name for name, trial in asked.items() if trial.stage == stage)
                config = shared.replace(out=folder / stage, ids=ids, **changes[stage])
                (plan,) = make_plans([config], notify if stage == "control" else lambda _: None)
                plans[stage] = replace(plan, experiment=folder, tests_cap=stage in ("cap", "stream"))
        return cls(folder, shared, provider, asked, plans)

    async def carry_out(self, runner: Runner) -> Summary:
        runs: list[RunResults] = []
        returns: dict[str, Return] = {}
        left, stop, quota = MOST_REQUESTS, None, None
        for stage, plan in self.plans.items():
            if stage == "frames" and picture(self._evidence(returns, quota)).status == "failed":
                continue
            runner.notify(f"Checking {STAGES[stage]}.")
            before = History.read(plan.path).spend.requests if plan.path.exists() else 0
            runs += await runner.run([plan], self.invocation, left)
            left -= (sent := runs[-1].spend.requests - before)
            returns |= (latest := self._returns(runs[-1]))
            if sent and not quota and any(each.status == "answered" for each in latest.values()):
                quota = runner.reported_limits(plan.models[0])
            statuses = {each.status for each in latest.values()}
            if runner.interrupted:
                stop = "Interrupted."
                break
            # A host that rejects one kind of request can stop that stage, and has still told us something.
            if "pending" in statuses and "rejected" not in statuses:
                ended = runs[-1].stop
                stop = (
                    f"The check stopped at {MOST_REQUESTS} requests."
                    if not left
                    else ended and ended["message"]
                )
                break
            if returns["text"].error:
                stop = f"A plain question got no reply. {returns['text'].account}"
                break
        return summarise(self.folder, self._evidence(returns, quota), runs, stop)

    def _evidence(self, returns: Mapping[str, Return], quota: Mapping[Dimension, float] | None) -> Evidence:
        return Evidence(
            trials=self.trials,
            returns=returns,
            takes_video=self.provider.takes_video,
            prefers_video=self.provider.prefers_video,
            can_stream=self.provider.can_stream,
            cache_minimum=self.provider.cache_minimum,
            uncapped_output=self.provider.billing.uncapped_output,
            quota=quota,
        )

    def _returns(self, run: RunResults) -> dict[str, Return]:
        """By the journal's last word on each trial."""
        returns = {result.question.id: Return() for result in run.results}
        answered = {result.question.id for result in run.results if result.reply_at is not None}
        for record in read_records(run.path):
            if record["type"] == "reply" and record["question"] in answered:
                text_only = Shape(len(self.trials[record["question"]].question.encode()))
                answer, thoughts = split_reasoning(record["text"])
                returns[record["question"]] = Return(
                    status=record["status"],
                    text=answer,
                    reasoning=record.get("reasoning") or thoughts,
                    usage=Usage(**record["usage"]) if "usage" in record else None,
                    expected=record.get("expected_input") or self.provider.estimate(text_only).expected,
                    streamed=record.get("streamed", False),
                )
            elif record["type"] == "failure" and record["question"] in returns.keys() - answered:
                if record["attempt"] is None and returns[record["question"]].error == record["message"]:
                    continue  # Giving up repeats the last attempt's message, without its status.
                is_extra = self.trials[record["question"]].stage in ("stream", "video")
                statuses = _REJECTING_STATUSES + (_LACKING_STATUSES if is_extra else ())
                rejected = record["cause"] in _REJECTIONS or record.get("status") in statuses
                status = "rejected" if rejected else "failed"
                returns[record["question"]] = Return(status=status, error=record["message"])
        return returns


def _text_only(config: Config, **changes: Any) -> dict[str, Any]:
    return {"models": (config.models[0].model_copy(update=changes),), "ablation": "no-video"}


def _at_low_resolution(model: Model, notify: Callable[[str], None]) -> Model:
    """Gemini bills a small picture like a large one, unless it is told this."""
    if "media_resolution" in model.provider_options:
        return model
    notify("Pictures go at media_resolution=low, for a quarter of the cost. Give --frames for a run's size.")
    return model.model_copy(update={"provider_options": model.provider_options | {"media_resolution": "low"}})


def _size(given: Config, provider: Provider) -> tuple[int, int]:
    """How many frames to send, and their longer side."""
    limit = provider.limits(given.frames or FRAMES).images
    count, side = given.frames or min(FRAMES, limit or FRAMES), given.max_side or SIDE
    for flag, value, allowed in (("--frames", count, _FRAME_RANGE), ("--max-side", side, _SIDE_RANGE)):
        if value not in allowed:
            raise UsageError(f"A check takes {flag} from {allowed[0]} to {allowed[-1]:,}, not {value:,}.")
    if limit and count > limit:
        raise UsageError(
            f"{provider.model.name} takes {limit} images in a request. Lower --frames, or add --max-images "
            "if your limit is higher."
        )
    return count, side
