"""Questions about scenes. The gold answers come from the script, which the model never sees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from random import Random

from asynceval.simulator.world.scenes import Scene
from asynceval.simulator.world.vocabulary import COLOURS, NUMBERS, SHAPES, TOPICS, sequence, span, view_name


@dataclass(frozen=True)
class Riddle:
    wordings: list[str]
    answer: str
    wrong: list[str]
    """Up to three other answers."""


def about_scene(topic: str, scene: Scene, chance: Random) -> Riddle:
    """The topic `order` needs three actors, and `span` beats of one second."""
    actor = chance.choice(scene.actors)
    if topic == "order":
        colours = [each.colour for each in sorted(chance.sample(scene.actors, 3), key=lambda a: a.entrance)]
        named = dict(zip(("colour", "colour2", "colour3"), sorted(colours), strict=True))
        return _riddle(topic, chance, sequence(colours), map(sequence, permutations(colours)), **named)
    if topic == "exists":
        shape = chance.choice([actor.shape, chance.choice([each for each in SHAPES if each != actor.shape])])
        return _riddle(
            topic, chance, str(shape == actor.shape), ("True", "False"), colour=actor.colour, shape=shape
        )
    answer = {
        "shape": actor.shape,
        "colour": actor.colour,
        "objects": NUMBERS[len(scene.actors)],
        "returns": NUMBERS[actor.appearances],
        "direction": actor.direction,
        "span": span(actor.entrance, max(actor.beats) + 1),
        "first": scene.actors[0].colour,
    }[topic]
    return _riddle(topic, chance, answer, TOPICS[topic].answers, colour=actor.colour, shape=actor.shape)


def about_views(topic: str, scenes: Sequence[Scene], chance: Random) -> Riddle | None:
    """None if these scenes give the topic no single answer."""
    views = {view_name(number): scene for number, scene in enumerate(scenes, 1)}
    riddles = []
    for number, scene in enumerate(scenes, 1):
        for actor in scene.actors:
            alike = {name: twin for name, view in views.items() if (twin := view.actor(actor.colour))}
            if topic == "which view" and sum(twin.shape == actor.shape for twin in alike.values()) == 1:
                riddles.append(
                    _riddle(topic, chance, view_name(number), views, colour=actor.colour, shape=actor.shape)
                )
            elif topic == "view order" and len({twin.entrance for twin in alike.values()}) == len(views):
                order = sequence(
                    name for _, name in sorted((twin.entrance, name) for name, twin in alike.items())
                )
                riddles.append(
                    _riddle(topic, chance, order, map(sequence, permutations(views)), colour=actor.colour)
                )
            elif topic == "meanwhile":
                other = number % len(scenes) + 1
                shown = [each.colour for each in scenes[other - 1].actors if actor.entrance in each.beats]
                if len(shown) == 1:
                    slots = {"colour": actor.colour, "view": str(number), "view2": str(other)}
                    riddles.append(_riddle(topic, chance, shown[0], COLOURS, **slots))
    return chance.choice(riddles) if riddles else None


def _riddle(topic: str, chance: Random, answer: str, answers: Iterable[str], **slots: str) -> Riddle:
    wrong = [each for each in answers if each != answer]
    wordings = [wording.format(**slots) for wording in TOPICS[topic].wordings]
    return Riddle(wordings, answer, chance.sample(wrong, min(3, len(wrong))))
