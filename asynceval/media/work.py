"""Runs a job, here or on a cluster's node. Importing this loads the decoder."""

from asynceval.media.clips import write_clips
from asynceval.media.frames import write_frames
from asynceval.media.jobs import ClipsJob, Job, Outputs, Spread, Table


def run_job(job: Job, outputs: Outputs, threads: int = 1, spread: Spread = map) -> Table:
    """Frames are decoded on `threads`. The segments of clips are handed to `spread`."""
    if isinstance(job, ClipsJob):
        return write_clips(job, outputs, spread)
    with outputs(0) as output:
        return write_frames(job, output, threads)
