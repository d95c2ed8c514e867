"""Reading subtitle files from a folder, or straight from the archive that a release packs them in."""

import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from asynceval.core.errors import UsageError
from asynceval.tasks.text_files import check_size, decode

MAX_SUBTITLE_BYTES = 50_000_000
MAX_NOTES = 3


def read_subtitles(
    root: Path, folder: str, names: Collection[str], notes: list[str]
) -> Iterator[tuple[str, str]]:
    """The name and text of each of `names` that `folder`, `folder.zip` or `folder.tar` holds."""
    found, guesses = 0, list[str]()
    try:
        for name, content in _contents(root / folder, names):
            found += 1
            yield name, decode(content, root / folder / name, guesses)[0]
    except (zipfile.BadZipFile, tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise UsageError(f"The subtitles in {root} cannot be read ({error}). Fetch them again.") from error
    if not found:
        raise UsageError(
            f"{root} holds no subtitles for these videos. Put them in {folder}/ (or {folder}.zip or "
            f"{folder}.tar), or run without them: --task-option subtitles=false."
        )
    notes += guesses[:MAX_NOTES]
    if found < len(names):
        notes.append(f"{len(names) - found:,} of {len(names):,} videos have no subtitles, and go without.")


def _contents(folder: Path, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    if folder.is_dir():
        for path in folder.iterdir():
            if path.name in names:
                check_size(path, path.stat().st_size, MAX_SUBTITLE_BYTES)
                yield path.name, path.read_bytes()
    elif (packed := folder.with_suffix(".zip")).is_file():
        with zipfile.ZipFile(packed) as archive:
            for member in archive.infolist():
                if (name := PurePosixPath(member.filename).name) in names:
                    check_size(f"{name} in {packed}", member.file_size, MAX_SUBTITLE_BYTES)
                    yield name, archive.read(member)
    elif (packed := folder.with_suffix(".tar")).is_file():
        with tarfile.open(packed) as tar:
            for entry in tar:
                name = PurePosixPath(entry.name).name
                if name in names and entry.isfile() and (file := tar.extractfile(entry)):
                    check_size(f"{name} in {packed}", entry.size, MAX_SUBTITLE_BYTES)
                    yield name, file.read()
