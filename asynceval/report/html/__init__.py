"""The report: one HTML file that opens offline (docs/report.md)."""

from collections.abc import Sequence
from pathlib import Path

from asynceval.core.results import RunResults

__all__ = ["write_report"]


def write_report(
    runs: Sequence[RunResults], path: Path, *, thumbnails: bool = True, cache_dir: Path | None = None
) -> None:
    """Blocks until the file is written. `cache_dir` is where the videos' content hashes are remembered."""
    from asynceval.report.html.file import write_file

    write_file(runs, path, thumbnails=thumbnails, cache_dir=cache_dir)
