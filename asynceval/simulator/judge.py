"""The simulated judge. It compares words, and understands nothing."""

import re

import orjson

PLACES = ("first", "second", "third", "fourth", "fifth")
OPTION = re.compile(r"^\(?([A-Z])[.):] +(.+)$", re.MULTILINE)

_REPLY = re.compile(r'^Reply: (".*")$', re.MULTILINE)
_REFERENCE = re.compile(r"^Reference answer: (.*)$", re.MULTILINE)
_FILLER = {"a", "an", "and", "are", "in", "is", "it", "of", "on", "that", "the", "there", "to", "was"}
_HEDGES = {"perhaps", "maybe", "possibly"}


def verdict(prompt: str, model: str) -> str | None:
    """None unless the prompt is laid out as the built-in judge prompts are."""
    quoted = [*_REPLY.finditer(prompt)]
    if not quoted:
        return None
    try:
        reply = orjson.loads(quoted[-1][1])
    except orjson.JSONDecodeError:
        return None
    before = prompt[: quoted[-1].start()]
    if reference := _REFERENCE.search(before):
        score = _score(reference[1], reply, model)
        return orjson.dumps({"pred": "yes" if score >= 3 else "no", "score": score}).decode()
    return _choice(dict(OPTION.findall(before.rpartition("\nOptions:")[2])), reply)


def _score(reference: str, reply: str, model: str) -> int:
    """By how much of the reference's first sentence the reply holds. A hedged match is worth 3."""
    wanted, given = _words(re.split(r"[.!?]\s", reference)[0]), _words(reply)
    wanted = wanted - _FILLER or wanted
    score = round(5 * len(wanted & given) / len(wanted)) if wanted else 0
    if "strict" in model:
        return 0 if given & _HEDGES or score < 5 else 5
    return min(score, 3) if given & _HEDGES and "lenient" not in model else score


def _choice(options: dict[str, str], reply: str) -> str:
    words = _words(reply)
    readings = (
        {letter for letter, place in zip(options, PLACES, strict=False) if f"the {place} one" in reply},
        {letter for letter in re.findall(r"\b[A-Z]\b", reply) if letter in options},
        {letter for letter, text in options.items() if _words(text) and _words(text) <= words},
    )
    return next((reading.pop() for reading in readings if len(reading) == 1), "X")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))
