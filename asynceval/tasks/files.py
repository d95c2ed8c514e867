"""Finding a benchmark's question files and videos in the folder that the user points at."""

import hashlib
import os
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Generic, TypeVar
from urllib.parse import unquote

from asynceval.core.errors import UsageError
from asynceval.core.paths import cache_root, replace_file
from asynceval.core.question import Source
from asynceval.tasks.tables import SUFFIXES

T = TypeVar("T")
Listing = dict[str, list[str]]

VIDEO_SUFFIXES = (".mp4", ".mkv", ".webm", ".mov", ".avi", ".m4v", ".ts", ".mpg", ".mpeg", ".flv", ".gif")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
MAX_DEPTH = 6


def absolute(path: Path | str) -> Path:
    """Links are kept: in Hugging Face's cache they lead to files without names or neighbours."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def question_files(data: Path, *patterns: str, home: str = "") -> tuple[Path, list[Path]]:
    """The data's root, and the tables that match the first pattern that any does (or the file given).

    `home` is the folder under the root in which the release keeps its question files.
    """
    data = absolute(data)
    if not data.exists():
        raise UsageError(f"{data} does not exist. Check --data.")
    folder = data if data.is_dir() else data.parent
    if data.is_dir():
        found = (
            [path for path in sorted(place.glob(pattern)) if _is_table(path)]
            for pattern in patterns
            for place in (data / home, data)
        )
        files = next(filter(None, found), None)
        if files is None:
            raise UsageError(
                f"{data} holds no question file like {PurePosixPath(home, patterns[0])}. "
                "Point --data at the benchmark's folder or at its question file."
            )
    else:
        files = [data]
    inside_home = folder.name == home and files[0].parent == folder and not _holds_videos(folder)
    return folder.parent if inside_home else folder, files


def matching_files(data: Path, patterns: Sequence[str]) -> tuple[Path, list[Path]]:
    """As `question_files`, for patterns with folders. `data` may be any folder on the way to the files."""
    data = absolute(data)
    if not data.exists():
        raise UsageError(f"{data} does not exist. Check --data.")
    folder = data if data.is_dir() else data.parent
    for pattern in patterns:
        parts = PurePosixPath(pattern.replace("\\", "/")).parts
        if not parts or parts[0] == "/" or any("**" in part != "**" for part in parts):
            raise UsageError(f"'{pattern}' is no pattern for files in a folder. Write one like data/*.json.")
        for inside in range(len(parts)):
            above = parts[:inside]
            at_home = bool(above) and folder.match("/".join(above))
            if data.is_dir() and (at_home or inside in (0, len(parts) - 1)):
                found = sorted(data.glob("/".join(parts[inside:])))
                files = [path for path in found if path.is_file() and not path.name.startswith((".", "~$"))]
            else:
                files = [data] * (
                    at_home
                    and data.is_file()
                    and data.match(pattern.split("/")[-1])
                    and inside == len(parts) - 1
                )
            if files:
                return folder.parents[inside - 1] if at_home and not _holds_videos(folder) else folder, files
    if data.is_file():
        return folder, [data]
    raise UsageError(
        f"{data} holds no question file like {' or '.join(patterns)}. "
        "Point --data at the benchmark's folder or at its question file."
    )


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$")) and path.is_file()


def _holds_videos(folder: Path) -> bool:
    return any(path.is_dir() or path.suffix.lower() in (*VIDEO_SUFFIXES, ".zip") for path in folder.iterdir())


def source_finder(root: Path, suffixes: Sequence[str] = VIDEO_SUFFIXES) -> Callable[[str], Source]:
    """Gives the file that a path in a table means, though it was written on Windows or has another suffix."""
    listing = cache(_listing)

    @cache
    def find(written: str) -> Source:
        path = _local_path(root, written, listing)
        if not os.path.exists(path):  # noqa: PTH110
            stem = _folded(path.stem if path.suffix.lower() in suffixes else path.name)
            folders = [path.parent, root / "videos"] if path.parent == root else [path.parent]
            for folder in filter(listing, folders):
                if len(names := [n for end in suffixes for n in listing(folder).get(stem + end, ())]) == 1:
                    return Source(str(folder / names[0]))
        return Source(str(path))

    return find


def stored_image(content: bytes, cache_dir: Path | None) -> Source:
    """An image that a Parquet file holds in a cell, as a file in the cache."""
    path = absolute(cache_root(cache_dir)) / "datasets" / "images" / hashlib.sha256(content).hexdigest()[:32]
    try:
        if not path.is_file():
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, [content], sync=False)
    except OSError as error:
        raise UsageError(
            f"An image cannot be saved in {path.parent}: {error.strerror}. Choose another --cache-dir."
        ) from error
    return Source(str(path))


def _local_path(root: Path, written: str, listing: Callable[[Path], Listing]) -> Path:
    if written.startswith("file://"):
        written = unquote(written.removeprefix("file://"))
    written = written.strip('"').replace("\\", "/")
    direct = absolute(root / (Path.home() / written[2:] if written.startswith("~/") else written))
    if os.path.exists(direct):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return direct
    foreign = PureWindowsPath(written)
    starts = range(1, len(foreign.parts)) if foreign.drive else [0]
    matches = (_in_any_case(root, foreign.parts[start:], listing) for start in starts)
    return next(filter(None, matches), direct)


def _in_any_case(folder: Path, parts: Sequence[str], listing: Callable[[Path], Listing]) -> Path | None:
    for part in parts:
        names = listing(folder).get(_folded(part), [])
        if len(names) != 1:
            return None
        folder /= names[0]
    return folder


def _listing(folder: Path) -> Listing:
    names: Listing = {}
    with suppress(OSError, ValueError):
        for path in folder.iterdir():
            names.setdefault(_folded(path.name), []).append(path.name)
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class NameIndex(Generic[T]):
    """Videos by name, whatever their suffix and wherever an archive or its user has put them."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._by_stem: dict[str, list[tuple[list[str], T]]] = {}
        for path, item in entries:
            *folders, name = path.replace("\\", "/").split("/")
            self._by_stem.setdefault(_stem(name), []).append((folders, item))

    def best(self, wanted: str, within: str = "") -> T | None:
        """The namesake that shares most folders with `wanted`; one of its folders must contain `within`."""
        *folders, name = wanted.split("/")
        namesakes = [
            (len(set(folders) & set(theirs)), item)
            for theirs, item in self._by_stem.get(_stem(name), ())
            if within in f"/{'/'.join(theirs)}/"
        ]
        return max(namesakes, key=lambda namesake: namesake[0])[1] if namesakes else None


def is_video(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if is_video(name) else name


class VideoFinder:
    def __init__(self, root: Path, notes: list[str]) -> None:
        self._root = root
        self._notes = notes
        self._found: dict[str, Source] = {}

    def find(self, usual: str, within: str = "") -> Source:
        """The video at its `usual` place, or a namesake elsewhere. If missing, where it should be."""
        if usual not in self._found:
            path = str(self._root / usual)
            elsewhere = None if os.path.isfile(path) else self._index.best(usual, within)  # noqa: PTH113
            self._found[usual] = elsewhere or Source(path)
        return self._found[usual]

    def find_frames(self, usual: str, fps: float) -> Source:
        """A video that is kept as a folder of images, which cannot be read inside an archive."""
        return Source(str(self._root / usual), fps=fps)

    @cached_property
    def _index(self) -> NameIndex[Source]:
        files = [
            path for path in _walk(self._root, MAX_DEPTH) if is_video(path) or path.lower().endswith(".zip")
        ]
        start = len(str(self._root))
        entries = [(path[start:], Source(path)) for path in files if is_video(path)]
        for path in files:
            if not is_video(path):
                entries += [(f"{path[start:-4]}/{name}", Source(path, name)) for name in self._members(path)]
        return NameIndex(entries)

    def _members(self, archive: str) -> list[str]:
        try:
            with zipfile.ZipFile(archive) as opened:
                return list(filter(is_video, opened.namelist()))
        except (zipfile.BadZipFile, OSError):
            self._notes.append(
                f"{archive} is not a readable zip file, so its videos are missing. Fetch it again."
            )
            return []


def _walk(folder: Path | str, depth: int) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if not os.path.isdir(entry):  # noqa: PTH112 (it is false for a loop of links, where is_dir raises)
            yield entry.path
        elif depth:
            yield from _walk(entry.path, depth - 1)
