"""Requests per day, counted on disk so that restarts and other processes share the count."""

from datetime import UTC, datetime, time, timedelta, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from asynceval.core.errors import RunStopped


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError:  # Slim containers have no time zone data.
        return UTC


def next_reset(now: float, zone: str) -> float:
    """The next midnight in `zone`. Both times are Unix times."""
    today = datetime.fromtimestamp(now, _zone(zone))
    return datetime.combine(today.date() + timedelta(days=1), time(), today.tzinfo).timestamp()


class DailyCount:
    """A file for the day, one byte longer for each request: appends need no lock and survive a kill."""

    def __init__(self, folder: Path, limit: int, zone: str) -> None:
        self.limit = limit
        self._folder = folder
        self._zone = zone

    def take(self, now: float) -> bool:
        """Count one request, unless the day's quota is spent."""
        path = self._folder / datetime.fromtimestamp(now, _zone(self._zone)).date().isoformat()
        try:
            if not path.exists():
                self._folder.mkdir(parents=True, exist_ok=True)
                for day in self._folder.iterdir():
                    if day.name < path.name:
                        day.unlink(missing_ok=True)
            with path.open("ab", buffering=0) as file:
                return file.tell() < self.limit and file.write(b".") == 1
        except OSError as error:
            raise RunStopped(
                f"Cannot keep the daily request count in {self._folder}: {error.strerror}. "
                "Free some space, or choose another --cache-dir."
            ) from error
