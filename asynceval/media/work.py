"""Runs a job, here or on a cluster's node. Importing this loads the decoder."""

from asynceval.media.clips import write_clip
from asynceval.media.frames import write_frames
from asynceval.media.jobs import FramesJob, Job, Output, Table


def run_job(job: Job, output: Output, threads: int) -> Table:
    if isinstance(job, FramesJob):
        return write_frames(job, output, threads)
    return write_clip(job, output, threads)
