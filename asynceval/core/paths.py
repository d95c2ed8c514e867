"""Where files live, and how to replace one safely."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path


def cache_root(chosen: Path | None = None) -> Path:
    """Holds `media/`, which can be cleared at any time, and `state/`: uploads and daily request counts."""
    from platformdirs import user_cache_path

    return chosen or Path(os.environ.get("ASYNCEVAL_CACHE_DIR") or user_cache_path("asynceval"))


def replace_file(path: Path, chunks: Iterable[bytes], *, sync: bool = True) -> None:
    """Readers see the old file or the whole new one, wherever the writer is killed."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
