"""Reading text files in whatever encoding they were saved, under a size limit."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asynceval.core.errors import UsageError
from asynceval.core.text import printable

MAX_FILE_BYTES = 500_000_000

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ["cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "cp950", "gb18030"]
# Other scripts read as Windows-1252 give long runs of accents, symbols inside words, or unassigned bytes.
_NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[^\x00-\x7f\xa0]{5}|[^\W\d][³¹¼½¾¿¥£±¶][^\W\d]|\ufffd")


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


def read_text(path: Path, *, limit: int = MAX_FILE_BYTES) -> str:
    with readable(path, limit):
        return path.read_text(find_encoding(path)[0])


def find_encoding(path: Path, chosen: str | None = None) -> tuple[str, str | None]:
    """An encoding that decodes the whole file and, if it is a guess, a note that says so."""
    with path.open("rb") as file:
        head = file.read(4096)
    stated = chosen or _evident_encoding(head)
    bad_line = _first_bad_line(path, stated or "utf-8")
    if bad_line is None:
        return stated or "utf-8-sig", None
    guess = None if stated else _guess_code_page(path)
    if guess is None or _first_bad_line(path, guess) is not None:
        raise UsageError(
            f"{path}, line {bad_line}: this is not valid {(stated or 'utf-8').removesuffix('-sig')} text. "
            "Save the file as UTF-8, or name its encoding with --task-option encoding=NAME."
        )
    word = re.search(r"\w{0,12}[^\x00-\x7f]\S{0,12}", _non_ascii_lines(path).decode(guess, "replace"))
    example = printable(word[0]) if word else ""
    return guess, (
        f"{path.name} is not UTF-8. It was read as {guess}, which gives '{example}'. "
        "If that looks wrong, save it as UTF-8 or set --task-option encoding=NAME."
    )


def _evident_encoding(head: bytes) -> str | None:
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if head.count(0) * 5 > len(head):
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return None


def _first_bad_line(path: Path, encoding: str) -> int | None:
    try:
        "".encode(encoding)
    except LookupError:
        raise UsageError(f"Unknown encoding '{encoding}'. Try utf-8, cp1252, cp1251 or gbk.") from None
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    with path.open("rb") as file:
        try:
            while chunk := file.read(1 << 20):
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            return line + chunk[: getattr(error, "start", 0)].count(b"\n")
    return None


def _non_ascii_lines(path: Path) -> bytes:
    sample = bytearray()
    with path.open("rb") as file:
        for line in file:
            if not line.isascii():
                sample += line[:100_000]
            if len(sample) > 100_000:
                break
    return bytes(sample)


def _guess_code_page(path: Path) -> str | None:
    sample = _non_ascii_lines(path)
    runs = re.findall(rb"[\x80-\xff]+", sample)
    if 3 * sum("\ufffd" not in run.decode(errors="replace") for run in runs) > len(runs):
        return None  # Damaged UTF-8: a code page would garble all of its good characters.
    if not _NOT_WESTERN.search(sample.decode("cp1252", "replace")):
        return "cp1252"

    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=_CODE_PAGES).best()
    return best.encoding if best else None
