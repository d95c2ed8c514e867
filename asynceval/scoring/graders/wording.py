"""What the readers of replies and of verdicts share: plain text, and whether a sentence asserts."""

import re

from asynceval.core.reasoning import split_reasoning
from asynceval.scoring.graders.json_replies import only_fields

_REACH = 200
"""How far a sentence is followed each way, which keeps reading linear on text without full stops."""

_ASCII_TWINS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | dict(zip("‘’“”【】−\u00a0\u3000", "''\"\"[]-  ", strict=True))
    | dict.fromkeys("\u200b\ufeff", "")
)
_ANSWER_MARK = re.compile(r"\\boxed\b|<answer>|<\|begin_of_box\|>", re.IGNORECASE)
_SCORE_MARK = re.compile(r"<score>", re.IGNORECASE)
_CLOSING_MARK = re.compile(r"</(?:answer|score)>|<\|\w{1,20}\|>|</s>|```\w{0,10}(?=\n)", re.IGNORECASE)
_DECORATION = re.compile(r"\\(?:text|math)[a-z]{0,6}\{([^{}]{0,200})\}|\\[()\[\]]|[*`$]|(?<![A-Za-z])#|__")
_ANSWER_NAMES = r"answers?|choice|option|letter|\b(?:start|end)(?:_\w{1,12})?"
_ANSWER_KEY = re.compile(rf"""(?:{_ANSWER_NAMES})["'] ?:""", re.IGNORECASE)
_SPACES = re.compile(r"\s{2,}|[^\S \n]")
_SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[\n。]")
_SUPPOSITION = re.compile(
    r"n't\b|\b(?:if|unless|whether|suppose|assuming|otherwise|not|never|cannot|neither|nor|doubt|might|may"
    r"|maybe|perhaps|could|initially|at first|thought|tempting|claims?|(?<!I'd )(?<!I would )says?)\b",
    re.IGNORECASE,
)
_DOUBT = re.compile(
    r"\b(?:unable|impossible|unclear|unsure|sorry|insufficient|nicht|kein\w*|vielleicht|pas|peut-être|não|talvez"
    r"|quizás?|non|forse|niet|nie|inte|ikke|ei|değil|bukan|tidak|không|не|нет|ні|если|δεν|ليست?|لا|לא)\b"
    r"|नहीं|ไม่|[不没沒未]|[无無]法|可能|也许|如果|ない|ません|아니|아닙|않|없",
    re.IGNORECASE,
)
_FAULT = re.compile(
    r"\b(?:possible|except|least|worst|fals[aoe]|falsch\w*|fau(?:x|sse)|incorre\w+|err[oóa]\w+|sbagliat[ao]|fout"
    r"|salah|sai|yanlış|неверн\w+|неправильн\w+)\b|[错錯誤误]|排除|間違|틀[린렸]|오답|गलत|خاطئ",
    re.IGNORECASE,
)
_NEW_CLAUSE = re.compile(r"[,;] (?:so|but|thus|therefore|hence|making)\b", re.IGNORECASE)
# The comma in "A, C and D" is not the end of a clause.
_CLAUSE_END = re.compile(r"(?<![A-Z]),|,(?! (?:and |or )?[A-Z]\b)|[;—]|\b(?:but|so)\b")
_REJECTION = re.compile(
    r"n't\b|\b(?:not|no|neither|nor|never|cannot|incorrect|wrong|false|invalid|inaccurate|unlikely|less"
    r"|irrelevant|ruled? out|eliminat\w+)\b",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    r"\b(?:(?:wait|sorry|oops)[,.!]|on second thought|on reflection|scratch that|correction:|I was wrong"
    r"|actually, no\b|final answer ?:)",
    re.IGNORECASE,
)
_HEDGE = re.compile(
    r"\b(?:sure|certain|could|might|may|maybe|perhaps|if|actually|(?:can)?not (?:be )?ruled? out)\b"
    r"|'t rule",
    re.IGNORECASE,
)


def plain(text: str) -> str:
    """`text` without its reasoning, Markdown or LaTeX decoration, and with single spaces."""
    if not text.isascii():
        text = text.translate(_ASCII_TWINS)
    text = _SCORE_MARK.sub("\nScore: ", split_reasoning(text)[0])
    text = _CLOSING_MARK.sub("\n", _ANSWER_MARK.sub(" Answer: ", text))
    text = _DECORATION.sub(lambda found: found[1] or "", text)
    return _SPACES.sub(lambda found: "\n" if "\n" in found[0] else " ", text).strip()


def plain_answer(reply: str) -> str:
    """As `plain`, and of a reply in JSON only the fields that hold its answer, if it has any."""
    text = plain(reply)
    return (_ANSWER_KEY.search(text) and only_fields(text, _ANSWER_NAMES)) or text


def is_doubtful(text: str) -> bool:
    """`text` denies, supposes or asks something."""
    return "?" in text or _SUPPOSITION.search(text) is not None or _DOUBT.search(text) is not None


def speaks_against(text: str) -> bool:
    """`text` doubts something, or calls it wrong."""
    return is_doubtful(text) or _REJECTION.search(text) is not None or _FAULT.search(text) is not None


def sentence_around(text: str, position: int) -> tuple[str, str]:
    return _before(text, position), _after(text, position)


def _before(text: str, position: int) -> str:
    return _SENTENCE_END.split(text[max(0, position - _REACH) : position])[-1]


def _after(text: str, position: int, past: int = 0) -> str:
    """The rest of the sentence, with the mark that ends it. A mark in the first `past` places does not."""
    ahead = text[position : position + _REACH]
    end = _SENTENCE_END.search(ahead, past)
    return ahead[: end.end()] if end else ahead


def is_rejected(text: str, position: int) -> bool:
    """The clause around `position` denies something, and does not hedge."""
    before = _before(text, position)
    sentence = before + _after(text, position, past=2)
    breaks = [found.start() for found in _CLAUSE_END.finditer(sentence)]
    start = max((at for at in breaks if at < len(before)), default=0)
    clause = sentence[start : min((at for at in breaks if at > len(before)), default=None)]
    return _REJECTION.search(clause) is not None and _HEDGE.search(clause) is None


def is_supposed(text: str, start: int, end: int) -> bool:
    """The words from `start` to `end` are denied, asked, reported or made to depend on something."""
    after = _after(text, end)
    return (
        _SUPPOSITION.search(_NEW_CLAUSE.split(_before(text, start))[-1]) is not None
        or after.endswith("?")
        or after.lstrip(" ,)\"'").startswith(("if ", "only if ", "unless "))
    )
