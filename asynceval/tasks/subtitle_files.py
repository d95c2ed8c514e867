"""Reading subtitle files from a folder, or straight from the archive that a release packs them in."""

import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from asynceval.core.errors import UsageError
from asynceval.tasks.text_files import check_size, read_text

MAX_SUBTITLE_BYTES = 50_000_000


def read_subtitles(
    root: Path, folder: str, names: Collection[str], notes: list[str]
) -> Iterator[tuple[str, str]]:
    """The name and text of each of `names` that `folder`, `folder.zip` or `folder.tar` holds."""
    found = 0
    try:
        for entry in _texts(root / folder, names):
            found += 1
            yield entry
    except (zipfile.BadZipFile, tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise UsageError(f"The subtitles in {root} cannot be read ({error}). Fetch them again.") from error
    if not found:
        raise UsageError(
            f"{root} holds no subtitles for these videos. Put them in {folder}/ (or {folder}.zip or "
            f"{folder}.tar), or run without them: --task-option subtitles=false."
        )
    if found < len(names):
        notes.append(f"{len(names) - found:,} of {len(names):,} videos have no subtitles, and go without.")


def _texts(folder: Path, names: Collection[str]) -> Iterator[tuple[str, str]]:
    if folder.is_dir():
        for path in folder.iterdir():
            if path.name in names:
                yield path.name, read_text(path, limit=MAX_SUBTITLE_BYTES)
    elif (packed := folder.with_suffix(".zip")).is_file():
        with zipfile.ZipFile(packed) as archive:
            for member in archive.infolist():
                if (name := PurePosixPath(member.filename).name) in names:
                    check_size(f"{name} in {packed}", member.file_size, MAX_SUBTITLE_BYTES)
                    yield name, archive.read(member).decode("utf-8-sig", "replace")
    elif (packed := folder.with_suffix(".tar")).is_file():
        with tarfile.open(packed) as tar:
            for entry in tar:
                name = PurePosixPath(entry.name).name
                if name in names and entry.isfile() and (file := tar.extractfile(entry)):
                    check_size(f"{name} in {packed}", entry.size, MAX_SUBTITLE_BYTES)
                    yield name, file.read().decode("utf-8-sig", "replace")
