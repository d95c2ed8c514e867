"""Hosts that pass on less than they were sent, and say nothing."""

from dataclasses import replace

from asynceval.simulator.exchange import Film, Part, Picture, Prompt
from asynceval.simulator.tokens import BYTES_PER_TOKEN, part_tokens


def keep_frames(prompt: Prompt, count: int) -> Prompt:
    """Evenly spaced, from the first to the last: of the images together, and of each video."""
    places = [place for place, part in enumerate(prompt.parts) if isinstance(part, Picture)]
    if len(places) > count:
        places = [places[round(step * (len(places) - 1) / max(1, count - 1))] for step in range(count)]
    kept: dict[int, Part] = {place: prompt.parts[place] for place in places}
    for place, part in enumerate(prompt.parts):
        if isinstance(part, str):
            kept[place] = part
        elif isinstance(part, Film) and count:
            kept[place] = replace(part, fps=min(part.fps, count / (part.end - part.start)))
    return _with_parts(prompt, kept)


def keep_end(prompt: Prompt, tokens: int, family: str) -> Prompt:
    kept: dict[int, Part] = {}
    for place, part in reversed(list(enumerate(prompt.parts))):
        cost = part_tokens(part, prompt.model, family)
        if cost > tokens:
            if isinstance(part, str) and tokens:
                kept[place] = part.encode()[-tokens * BYTES_PER_TOKEN :].decode(errors="ignore")
            break
        kept[place] = part
        tokens -= cost
    return _with_parts(prompt, kept)


def _with_parts(prompt: Prompt, kept: dict[int, Part]) -> Prompt:
    """`kept` is by the place that each part had."""
    marks = prompt.marks and [
        length for mark in prompt.marks if (length := sum(place < mark for place in kept))
    ]
    return replace(prompt, parts=[kept[place] for place in sorted(kept)] or [""], marks=marks)
