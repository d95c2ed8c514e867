"""The run folder: manifest, questions, journal and lock (docs/run-folder.md)."""

from asynceval.store.reading import (
    RecordReader,
    find_runs,
    read_prompts,
    read_records,
    read_run,
    read_video_digests,
)

__all__ = [
    "RecordReader",
    "find_runs",
    "read_prompts",
    "read_records",
    "read_run",
    "read_video_digests",
]
