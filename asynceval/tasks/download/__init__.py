"""Fetching a benchmark from Hugging Face: its questions first, then only the videos that a run needs."""

from asynceval.tasks.download.fetching import Download

__all__ = ["Download"]
