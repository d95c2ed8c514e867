"""Parting a reply from the reasoning that a server left in its text."""

import re

_TAG = r"(?:think(?:ing)?|thought|reasoning|(?:seed|mm):think|longcat_think)"
_OPENS = (
    rf"<{_TAG}>",
    r"\[THINK\]",  # Mistral
    "◁think▷",  # Kimi
    r"<\|channel>thought",  # Gemma
    r"<\|channel\|>analysis<\|message\|>",  # gpt-oss
    r"<\|(?:begin_of_thought|START_THINKING|inner_prefix)\|>",  # OpenThinker, Command, Apertus
)
_CLOSES = (
    rf"</{_TAG}>",
    r"\[/THINK\]",
    "◁/think▷",
    r"<channel\|>",
    r"(?:<\|end\|>\s?)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    r"<\|(?:end_of_thought|END_THINKING|inner_suffix)\|>",
)
_MARK = re.compile(rf"(?=[<\[◁])(?:(?P<opens>{'|'.join(_OPENS)})|{'|'.join(_CLOSES)})", re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str]:
    """The answer and the reasoning. Reasoning that never closes leaves no answer after it.

    A closing mark needs no opening one, since many chat templates put that at the end of the prompt.
    """
    pieces: list[tuple[str, bool]] = []
    start, inside = 0, False
    for mark in _MARK.finditer(text):
        pieces.append((text[start : mark.start()].strip(), inside or not mark["opens"]))
        start, inside = mark.end(), bool(mark["opens"])
    if not pieces:
        return text, ""
    pieces.append((text[start:].strip(), inside))
    spoken = [at for at, (piece, thought) in enumerate(pieces) if piece and not thought]
    answer = pieces.pop(spoken[-1])[0] if spoken else ""
    return answer, "\n\n".join(piece for piece, _ in pieces if piece)
