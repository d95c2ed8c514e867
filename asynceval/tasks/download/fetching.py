"""Works out what is missing, says how much it is, and fetches it."""

import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath

from rich.filesize import decimal

from asynceval.core.errors import UsageError
from asynceval.core.paths import cache_root, replace_file
from asynceval.core.question import Source
from asynceval.core.text import counted
from asynceval.tasks.base import Task
from asynceval.tasks.download.archives import Archive, Member, MemberReader, find_archives
from asynceval.tasks.download.hub import Snapshot, explained
from asynceval.tasks.files import NameIndex, absolute, is_video

SECONDS_BETWEEN_REPORTS = 5
_IMAGE = re.compile(r"\w[\w.-]*\.(jpe?g|png)", re.IGNORECASE)


@dataclass(frozen=True)
class _Packed:
    """A video in an archive, or the images of a folder there."""

    archive: Archive
    members: list[Member]

    @property
    def size(self) -> int:
        return sum(member.size for member in self.members)


class Download:
    def __init__(
        self, task: Task, revision: str | None, announce: Callable[[str], None], cache_dir: Path | None = None
    ) -> None:
        release = task.release
        if release is None:
            raise UsageError("This task has nothing to download. Point --data at your questions.")
        self._release = release
        self._asked = revision
        self._announce = announce
        self._cache = cache_root(cache_dir)

    @property
    def revision(self) -> str:
        """The commit that all files come from."""
        return self._snapshot.commit

    def questions(self) -> Path:
        snapshot = self._snapshot
        names = []
        for entry in self._release.questions:
            patterns = (entry,) if isinstance(entry, str) else entry
            if not (found := next(filter(None, map(snapshot.matching, patterns)), None)):
                raise UsageError(
                    f"{snapshot.repository} has no {' or '.join(patterns)} at revision "
                    f"{snapshot.commit[:10]}. Choose another --revision, or point --data at a copy."
                )
            names += found
        missing = [name for name in dict.fromkeys(names) if not snapshot.holds(name)]
        with explained(snapshot.repository):
            self._fetch(counted(len(missing), "question file"), missing, {})
        return snapshot.folder

    def videos(self, sources: Collection[Source]) -> None:
        """A video that the release lacks is announced, and left for its questions to fail on."""
        folder = self._snapshot.folder
        paths = {absolute(source.path) for source in sources}
        missing = sorted(path for path in paths if not path.exists())
        names = {path.relative_to(folder).as_posix(): path for path in missing if path.is_relative_to(folder)}
        loose: list[str] = []
        packed: dict[Path, _Packed] = {}
        with explained(self._snapshot.repository):
            for name, path in names.items():
                within = self._release.within(name)
                if found := (name if name in self._snapshot.sizes else self._loose.best(name, within)):
                    loose.append(found)
                elif member := self._index.best(name, within):
                    packed[path] = member
            if absent := len(missing) - len(loose) - len(packed):
                self._announce(
                    f"{self._snapshot.repository} lacks {counted(absent, 'video')} of those needed."
                )
            self._fetch(counted(len(loose) + len(packed), "video"), sorted(set(loose)), packed)

    @cached_property
    def _loose(self) -> NameIndex[str]:
        """A namesake is saved under its own path, where the task finds it on loading again."""
        return NameIndex((name, name) for name in self._snapshot.sizes if is_video(name))

    @cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot.resolve(self._release, self._asked, self._cache, self._announce)

    @cached_property
    def _index(self) -> NameIndex[_Packed]:
        entries = []
        for archive in find_archives(self._snapshot, self._release.archives, self._fetch_whole):
            groups: dict[str, list[Member]] = {}
            for member in archive.members(self._announce):
                path = PurePosixPath(member.name.replace("\\", "/"))
                if is_video(path.name):
                    groups[str(path)] = [member]
                elif _IMAGE.fullmatch(path.name):
                    groups.setdefault(str(path.parent), []).append(member)
            home = archive.name.rpartition(".")[0]
            entries += [(f"{home}/{name}", _Packed(archive, members)) for name, members in groups.items()]
        return NameIndex(entries)

    def _fetch_whole(self, name: str) -> None:
        self._fetch(f"all of {name}, since the server cannot send parts of it", [name], {})

    def _fetch(self, what: str, loose: list[str], packed: dict[Path, _Packed]) -> None:
        snapshot = self._snapshot
        if not loose and not packed:
            return
        total = sum(snapshot.sizes[name] for name in loose) + sum(item.size for item in packed.values())
        snapshot.folder.mkdir(parents=True, exist_ok=True)
        if total > (free := shutil.disk_usage(snapshot.folder).free):
            raise UsageError(
                f"The download needs {decimal(total)} in {snapshot.folder}, which has {decimal(free)} free. "
                "Free some space, choose another cache folder, or take a smaller --sample."
            )
        self._announce(
            f"Downloading {what} ({decimal(total)}) from {snapshot.repository}, "
            f"revision {snapshot.commit[:10]}, to {snapshot.folder}"
        )
        progress = _Progress(total, self._announce)
        for name in loose:
            snapshot.fetch(name)
            progress.add(snapshot.sizes[name])
        by_archive: dict[str, dict[Path, _Packed]] = {}
        for path, item in sorted(packed.items(), key=lambda entry: entry[1].members[0].start):
            by_archive.setdefault(item.archive.name, {})[path] = item
        for _, items in sorted(by_archive.items()):
            archive = next(iter(items.values())).archive
            with archive.reader([member for item in items.values() for member in item.members]) as read:
                for path, item in items.items():
                    _unpack(path, item.members, read, progress)


def _unpack(path: Path, members: list[Member], read: MemberReader, progress: "_Progress") -> None:
    """Writes where the task looks, not where the archive says, so no member can leave the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_video(members[0].name):
        replace_file(path, progress.through(read(members[0])))
        return
    draft = path.with_name(f".{path.name}.part")  # Half a folder of frames would pass for a short video.
    draft.mkdir(exist_ok=True)
    for member in members:
        replace_file(draft / re.split(r"[/\\]", member.name)[-1], progress.through(read(member)), sync=False)
    draft.replace(path)


@dataclass
class _Progress:
    total: int
    announce: Callable[[str], None]
    done: int = 0
    reported: float = field(default_factory=time.monotonic)

    def add(self, size: int) -> None:
        self.done += size
        if time.monotonic() - self.reported >= SECONDS_BETWEEN_REPORTS:
            self.reported = time.monotonic()
            self.announce(f"Downloaded {decimal(self.done)} of {decimal(self.total)}.")

    def through(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            yield chunk
            self.add(len(chunk))
