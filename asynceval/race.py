"""`asynceval race`: asks all models the same prefix, and at each look drops those that cannot win."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.records import Race
from asynceval.core.results import RunResults
from asynceval.core.settings import Config
from asynceval.core.text import counted
from asynceval.engine.plan import RunPlan
from asynceval.engine.planning import Notify, make_plans
from asynceval.engine.progress import Progress
from asynceval.engine.runner import Runner
from asynceval.scoring.race import Standings
from asynceval.store.manifest import read_experiment, read_manifest


def race_plans(suite: Sequence[Config], notify: Notify) -> list[RunPlan]:
    if len(suite) > 1:
        raise UsageError("A race is on one benchmark. Name one task.")
    if len(suite[0].models) < 2:
        raise UsageError("A race needs two models or more. Give --model PROVIDER/NAME for each.")
    return make_plans([racing(suite[0])], notify)


def racing(config: Config) -> Config:
    if config.precision or config.reference:
        raise UsageError("A race decides for itself when to stop. Leave out --precision and --reference.")
    return config


def stored_race(folder: Path) -> Race | None:
    """If that is what an experiment folder was last used for."""
    manifests = [read_manifest(path) for path in read_experiment(folder)]
    return max(manifests, key=lambda one: one.get("updated", 0)).get("race") if manifests else None


def entrants(race: Race, suite: Mapping[Path, Config], sample: int | None) -> dict[Path, Config]:
    """From the stored configs of its folder. `sample` replaces the race's own."""
    named = {path.name: (path, config) for path, config in suite.items()}
    return {
        path: racing(config.replace(sample=sample or race["sample"]))
        for path, config in (named[name] for name in race["runs"] if name in named)
    }


async def run_race(
    plans: Sequence[RunPlan], config: Config, runner: Runner, progress: list[Progress]
) -> tuple[Standings, list[RunResults]]:
    """Adds each look's counts to `progress`.

    A look waits for every reply before it, so speed decides nothing. A resumed race goes through its looks
    again, which is free, and needs no state but the journals.
    """
    questions = [entry.question for entry in plans[0].entries]
    if not any(question.answer for question in questions):
        raise UsageError("These questions have no gold answers, so a race could not score them.")
    ends = list(accumulate(len(list(unit)) for _, unit in groupby(questions, lambda one: one.unit)))
    standings = Standings(
        len(plans), questions, plans[0].invocation["population"], plans[0].manifest["layout"]
    )
    race: Race = {"runs": [plan.path.name for plan in plans], "sample": config.sample}
    reached = dict.fromkeys(range(len(plans)), 0)
    notify = runner.notify
    runner.notify = cache(notify)  # Each look opens the folders again, and would repeat what they say.
    async with runner.pools_for(plans, config) as pools:
        for units in standings.looks:
            tried, reached = reached, reached | dict.fromkeys(standings.left, ends[units - 1])
            # Those that are out stay listed, with nothing left to ask, so that the budget counts them.
            cut = [_cut(plan, tried[place], reached[place], race) for place, plan in enumerate(plans)]
            runs = await runner.run(cut, config, pools=pools)
            progress += runner.progress
            stops = (runs[place].stop for place in standings.left)
            if runner.interrupted or any(not stop or stop["reason"] != "finished" for stop in stops):
                break
            for place, defeat in standings.look(runs).items():
                behind, ahead = (runs[one].manifest["label"] for one in (place, defeat.by))
                notify(
                    f"{behind} is out after {counted(defeat.questions, 'question')}, "
                    f"{defeat.points:.1f} points behind {ahead}."
                )
            if standings.finished:
                await runner.delete_uploads(plans, pools)
                break
    return standings, runs


def _cut(plan: RunPlan, tried: int, count: int, race: Race) -> RunPlan:
    """Its stored sample is cut too, so that resuming one entrant alone does not buy the whole benchmark."""
    entries = plan.entries[:count]
    config = plan.manifest["config"] | {"sample": sum(not one.question.rotation_of for one in entries)}
    return replace(
        plan,
        entries=entries,
        tried=tried,
        manifest=plan.manifest | {"config": config, "race": race},
        invocation=plan.invocation | {"selected": plan.invocation["selected"][:count]},
    )
