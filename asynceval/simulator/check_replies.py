"""The simulated model's replies to `asynceval check`, from the pixels and the sound that reach it."""

from itertools import pairwise

from asynceval.check import trials
from asynceval.simulator.exchange import Prompt

QUESTIONS = (trials.COLOUR, trials.BRIGHTEST, trials.ORDER, trials.BEEPS, trials.STORY)
_AUDIBLE = 0.1


def reply(prompt: Prompt) -> str:
    from asynceval.media.synthesis import clip_loudness
    from asynceval.simulator.world.vision import watch

    if prompt.text == trials.STORY:
        return " ".join(f"On night {night} the keeper lit the lamp." for night in range(1, 41))
    if prompt.text == trials.BEEPS:
        peaks = [peak for film in prompt.films for peak in clip_loudness(film.data)]
        return str(sum(before < _AUDIBLE <= after for before, after in pairwise([0, *peaks])))
    colours = [colour for moments in watch(prompt).values() for _, frame in moments for colour in frame]
    return ", ".join(dict.fromkeys(colours)) or "I see no colour."
