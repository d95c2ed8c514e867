"""The worst that a question can still cost."""

from asynceval.core.errors import VideoError
from asynceval.core.question import Question
from asynceval.engine.run import Job, Run
from asynceval.store.history import History

REPLY_BYTES_PER_TOKEN = 2
"""What is kept back for the judge to read a reply of full length. A longer one asks for more later."""


def judging_worst_case(run: Run, question: Question, reply_bytes: int | None = None) -> float:
    judge = run.judging.judge
    if judge is None or not run.judging.may_ask_judge(question):
        return 0.0
    if reply_bytes is None:
        assert run.composer
        reply_bytes = run.composer.party.model.max_output_tokens * REPLY_BYTES_PER_TOKEN
    return judge.worst_case(run.judging.shape(question, reply_bytes)) or 0.0


async def worst_cases(run: Run, job: Job) -> tuple[float, float]:
    """For the model and for the judge. A question whose video is unreadable costs nothing."""
    entry, trial = job
    if run.composer is None or not run.needs_reply(job):
        reply = run.folder.text_of(run.folder.history.replies[entry.reply_key(trial)])
        return 0.0, judging_worst_case(run, entry.question, len(reply.encode()))
    return await _if_asked(run, entry.question)


async def typical_worst_case(run: Run) -> float:
    """Of the first question that can be asked, whether or not it has been."""
    for unit in run.units:
        if worst := sum(await _if_asked(run, unit[0].question)):
            return worst * run.trials
    return 0.0


async def _if_asked(run: Run, question: Question) -> tuple[float, float]:
    assert run.composer
    try:
        shape = await run.composer.shape(question)
    except VideoError:
        return 0.0, 0.0
    return run.composer.party.worst_case(shape) or 0.0, judging_worst_case(run, question)


def with_margins(history: History, model: float, judge: float) -> float:
    return model * history.overrun["model"] + judge * history.overrun["judge"]
