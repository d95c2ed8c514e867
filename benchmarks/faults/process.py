"""One `asynceval` process, started as a user's shell would start it."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.faults.verdicts import expect

DEADLINE = 300.0
"""Seconds after which a wait counts as unbounded."""
_INHERITED = ("PATH", "PYTHONPATH", "LANG", "SYSTEMROOT")
_KEYS = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "simulated-key")


def as_flags(options: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in options.items():
        if value is not None and value is not False:
            flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return flags


@dataclass(frozen=True)
class Ending:
    status: int
    """Negative if a signal ended the process."""
    output: str
    messages: str

    def expect(self, status: int, *phrases: str) -> None:
        last = self.messages[-700:]
        expect(self.status == status, f"exit status {self.status}, not {status}:\n{last}")
        for phrase in phrases:
            expect(phrase in self.messages, f"the messages do not say {phrase!r}:\n{last}")


class Process:
    """It sees none of the user's keys, proxies or caches. If `piped`, its messages go to `child.stderr`."""

    def __init__(self, arguments: Sequence[str], folder: Path, *, piped: bool = False) -> None:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= _KEYS | {"ASYNCEVAL_CACHE_DIR": str(folder / "cache"), "TMPDIR": str(folder)}
        self._streams = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-m", "asynceval", *arguments],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self._streams[0],
            stderr=subprocess.PIPE if piped else self._streams[1],
        )

    @property
    def alive(self) -> bool:
        return self.child.poll() is None

    async def until(self, condition: Callable[[], object], seconds: float = DEADLINE) -> None:
        """Returns once the condition holds or the process has ended."""
        deadline = time.monotonic() + seconds
        while self.alive and not condition():
            expect(time.monotonic() < deadline, f"still waiting after {seconds:g} s")
            await asyncio.sleep(0.01)

    async def reach(self, condition: Callable[[], object]) -> None:
        """For a fault that has to strike a live process."""
        await self.until(condition)
        if not self.alive:
            expect(False, f"it ended before the fault could strike:\n{(await self.end()).messages[-700:]}")

    async def end(self, seconds: float = DEADLINE) -> Ending:
        await self.until(lambda: False, seconds)
        texts = []
        for stream in self._streams:
            stream.seek(0)
            texts.append(stream.read().decode(errors="replace"))
        ending = Ending(self.child.returncode, *texts)
        expect("Traceback" not in ending.messages, f"it printed a traceback:\n{ending.messages[-3000:]}")
        return ending

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
        for stream in self._streams:
            stream.close()
