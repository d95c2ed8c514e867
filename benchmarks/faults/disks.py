"""Full and read-only disks, staged on a small tmpfs. Mounting one takes root on Linux."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from benchmarks.faults.books import Journal, purchases
from benchmarks.faults.stage import BAD_INPUT, COMPLETE, INCOMPLETE, Campaign, Stage
from benchmarks.faults.verdicts import Skipped, expect


class Disk:
    def __init__(self, stage: Stage) -> None:
        self.path = stage.folder / "disk"
        self.path.mkdir()
        self._mount("-t", "tmpfs", "-o", "size=24m", "tmpfs")
        stage.cleanup.callback(subprocess.run, ["umount", self.path], check=True)

    def fill(self) -> None:
        with suppress(OSError), (self.path / "ballast").open("ab", buffering=0) as file:
            while file.write(bytes(1 << 20)):
                pass
        expect(os.statvfs(self.path).f_bavail == 0, "the disk could not be filled")

    def free(self) -> None:
        (self.path / "ballast").unlink()

    def remount(self, mode: str) -> None:
        self._mount("-o", f"remount,{mode}")

    def _mount(self, *arguments: str | Path) -> None:
        try:
            subprocess.run(["mount", *arguments, self.path], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Skipped("it takes the right to mount a tmpfs") from error


async def full_disk(campaign: Campaign) -> str:
    async with campaign.stage(latency=0.3) as stage:
        disk = Disk(stage)
        stage.out = disk.path / "run"
        run = stage.start()
        await run.underway()
        disk.fill()
        before = len(Journal(stage.journal).kept)
        (await run.end()).expect(INCOMPLETE, "No space left", "same command")
        kept = Journal(stage.journal).kept
        expect(purchases(stage.ledger).keys() == kept, "something was paid for and not recorded")

        disk.fill()
        await _expect_refusal(stage, BAD_INPUT, "No space left", str(stage.out))
        disk.free()
        stage.simulator.configure(latency=0)
        await stage.finish()
    return f"{len(kept) - before} replies and verdicts came after it filled, and all were kept"


async def journal_unwritable(campaign: Campaign) -> str:
    """A limit on file size, which the reserve cannot help with, strikes the run's last two replies."""
    if sys.platform != "linux":
        raise Skipped("it takes Linux's prlimit")
    import resource

    async with campaign.stage(latency=0) as stage:
        others = [row["id"] for row in stage.rows if row["id"] not in ("q0", "q2")]
        (await stage.run(ids=",".join(others))).expect(COMPLETE)
        stage.simulator.configure(latency=2)
        run = stage.start()
        await run.reach(lambda: len(purchases(run.entries)) == 2)
        size = stage.journal.stat().st_size
        resource.prlimit(run.child.pid, resource.RLIMIT_FSIZE, (size, size))
        stage.journal_is_whole = False
        ending = await run.end(abrupt=True)
        rescued = next(stage.folder.glob("asynceval-rescued-*"), None)
        expect(rescued, "the last replies were saved nowhere")
        ending.expect(INCOMPLETE, rescued.name)
        with stage.journal.open("ab") as journal:
            journal.write(rescued.read_bytes())
        stage.journal_is_whole = True
        expect(not await stage.finish(), "the rescued replies were bought again")
    return "the last 2 replies went to a file that the message names; once appended, nothing was bought again"


async def read_only_folder(campaign: Campaign) -> str:
    async with campaign.stage() as stage:
        disk = Disk(stage)
        stage.out = disk.path / "run"
        disk.remount("ro")
        await _expect_refusal(stage, BAD_INPUT, "Read-only", "--out")
        disk.remount("rw")
        (await stage.run(sample=12)).expect(COMPLETE)
        disk.remount("ro")
        await _expect_refusal(stage, BAD_INPUT, "Read-only", "--out")
        (await stage.command("score", str(stage.out)).end()).expect(COMPLETE)
        disk.remount("rw")
        await stage.finish()
    return "a new run and a resumed one were refused before any request, and `score` worked"


async def unwritable_cache(campaign: Campaign) -> str:
    async with campaign.stage() as stage:
        disk = Disk(stage)
        stage.cache = disk.path / "cache"
        disk.remount("ro")
        (await stage.run()).expect(INCOMPLETE, "Read-only", "--cache-dir")
        disk.remount("rw")
        disk.fill()
        (await stage.run()).expect(INCOMPLETE, "No space left", "--cache-dir")
        disk.free()
        await stage.finish()
    return "read-only, then full: each stopped the run with its cause, and the rerun finished"


async def _expect_refusal(stage: Stage, status: int, *phrases: str) -> None:
    run = stage.start()
    (await run.end()).expect(status, *phrases)
    expect(not run.entries, f"{len(run.entries)} requests were sent that could not be recorded")
