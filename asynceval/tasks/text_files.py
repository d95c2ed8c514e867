"""Reading text files in whatever encoding they were saved, under a size limit."""

import codecs
from pathlib import Path

from asynceval.core.errors import UsageError


def read_text(path: Path, *, limit: int) -> str:
    try:
        if path.stat().st_size > limit:
            raise UsageError(f"{path} is over the limit of {limit / 1e6:g} MB.")
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
