"""Reading text files in whatever encoding they were saved, under a size limit."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asynceval.core.errors import UsageError
from asynceval.core.text import printable

MAX_FILE_BYTES = 500_000_000
_PLAIN_STRETCH = re.compile(rb"(?<![\1-\x7f])[\1-\x7f]{41,}+(?:\0[\1-\x7f]{2,}+)*+")
"""Reads the same in every code page, and would outweigh the few words that tell them apart."""
_TOML_HINTS = {
    "\\": "Write a Windows path in single quotes, or with forward slashes.",
    "\N{NO-BREAK SPACE}": "It has non-breaking spaces, as pasted text does: type plain ones.",
    "```": "Remove the ``` lines that were pasted with it.",
}


@contextmanager
def readable(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Refuses an oversized file, and explains the operating system's errors in reading it."""
    try:
        check_size(path, path.stat().st_size, limit)
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror or error}. Check the path.") from error


def check_size(name: object, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise UsageError(
            f"{name} holds {size / 1e6:,.1f} MB, over the limit of {limit / 1e6:g} MB. "
            "Check that it is the right file, or split it."
        )


def read_text(path: Path, *, limit: int = MAX_FILE_BYTES, notes: list[str] | None = None) -> str:
    with readable(path, limit):
        text, _ = decode(path.read_bytes(), path, notes)
    return re.sub(r"\r\n?", "\n", text)


def read_toml(path: Path, *, limit: int, notes: list[str] | None = None) -> dict[str, Any]:
    text = read_text(path, limit=limit, notes=notes)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hints = [hint for sign, hint in _TOML_HINTS.items() if sign in text]
        hint = " ".join(hints) or "Text needs straight quotes, and numbers a decimal point."
        raise UsageError(f"{path} is not valid TOML: {error}. {hint}") from None


def decode(content: bytes, path: Path, notes: list[str] | None, chosen: str | None = None) -> tuple[str, str]:
    """The text and its encoding. `notes` is told when that was detected and is not Unicode."""
    encoding = chosen or _detect(content)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise UsageError(f"Unknown encoding '{encoding}'. Try utf-8, cp1252, cp1251 or gbk.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise UsageError(
            f"{path}, line {line}: this is not valid {encoding.removesuffix('-sig')} text. Save the file as "
            "UTF-8 or, for a table, name its encoding with --task-option encoding=NAME."
        ) from None
    if notes is not None and not chosen and not encoding.startswith("utf") and not text.isascii():
        word = re.search(r"\w{0,12}[^\x00-\x7f]\S{0,12}", text)
        notes.append(
            f"{path.name} is not UTF-8. It was read as {encoding}, which gives "
            f"'{printable(word[0] if word else '')}'. If that looks wrong, save it as UTF-8 or, for a table, "
            "set --task-option encoding=NAME."
        )
    return text, encoding


def _detect(content: bytes) -> str:
    import chardet

    found = chardet.detect(
        _PLAIN_STRETCH.sub(lambda plain: plain[0][:20] + plain[0][-20:], content),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(content) + 1,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8-sig"
