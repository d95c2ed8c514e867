"""Reports get mailed, so their messages name no address and no folder of the machine that made them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from asynceval.core.results import RunResults

ADDRESS = "[address]"
_END = r"""[^\s'"<>()]*[^\s'"<>().,:;]"""
_ADDRESSES = (
    rf"\b[a-z][a-z0-9+]*://{_END}",
    r"\b\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?\b",
    r"\[[0-9a-f:]*:[0-9a-f:]*\]:\d+",
    r"\b(?:localhost|(?:[a-z0-9-]+\.)+[a-z]{2,}):\d{2,5}\b",
    r"(?<=\bhost )[\w.-]+:\d+",
)
_FOLDERS = r"""(?<![\w.:/\\-])(?:~?/|[a-z]:[\\/]|\\\\)(?:[^\s'"<>:/\\]+[\\/]+)+"""
_PROMPTS = ("system", "templates.")


class Privacy:
    def __init__(self, runs: Sequence[RunResults]) -> None:
        # No pattern can tell where a folder with spaces ends, or that a bare word is a host.
        paths = {str(run.path.resolve()) for run in runs} | {run.manifest["dataset"]["path"] for run in runs}
        for question in (result.question for run in runs for result in run.results if result.error):
            paths.update(source.path for source in (*(c.source for c in question.clips), *question.images))
        spaced = {str(up) for path in paths for up in PurePath(path).parents if " " in str(up)}
        folders = [rf"{re.escape(folder)}[\\/](?:[^\s:/\\]+[\\/])*" for folder in _longest_first(spaced)]
        urls = [urlsplit(url) for run in runs for url in run.invocation["base_urls"]]
        hosts = {host for url in urls for host in (url.netloc, url.hostname or "") if set(host) & set(".:")}
        addresses = [*_ADDRESSES, *map(re.escape, _longest_first(hosts))]
        self._addresses = re.compile("|".join(addresses), re.IGNORECASE)
        self._folders = re.compile("|".join([*folders, _FOLDERS]), re.IGNORECASE)
        self.text = cache(self._text)

    def run(self, run: RunResults) -> RunResults:
        """Whatever scoring then says of it is fit to mail too. Prompts and replies are left as they are."""
        invocation, stop = run.invocation.copy(), run.stop and run.stop.copy()
        invocation["notes"] = self._within(invocation["notes"])
        invocation["deviations"] = self._within(invocation["deviations"])
        if stop:
            stop["message"] = self.text(stop["message"])
        settings = {
            name: value if name.startswith(_PROMPTS) else self._within(value)
            for name, value in run.manifest["settings"].items()
        }
        return replace(
            run,
            manifest={**run.manifest, "settings": settings},
            invocation=invocation,
            stop=stop,
            warnings=self._within(run.warnings),
            results=[replace(one, error=self.text(one.error)) if one.error else one for one in run.results],
        )

    def _text(self, text: str) -> str:
        return self._folders.sub("", self._addresses.sub(ADDRESS, text))

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._within(each) for name, each in value.items()}
        if isinstance(value, list):
            return list(map(self._within, value))
        return self.text(value) if isinstance(value, str) else value


def _longest_first(texts: set[str]) -> list[str]:
    return sorted(texts, key=len, reverse=True)
