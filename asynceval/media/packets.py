"""A video's packet index: when each frame is shown and which packets it needs, found without decoding."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

from av.container import InputContainer
from av.video.stream import VideoStream

from asynceval.core.errors import VideoError
from asynceval.media.closing import stop_if_closing
from asynceval.media.limits import MAX_SOURCE_FRAMES, check_source_frames

# In a broadcast stream, a longer step of the clock is a splice and not a pause, as in players.
SPLICE_SECONDS = 10
MAX_REORDERING = 16


@dataclass(frozen=True, slots=True)
class Keyframe:
    packet: int
    pts: int
    dts: int
    size: int


@dataclass(slots=True)
class PacketIndex:
    """Packets are numbered in file order, frames in the order shown. Times are in the stream's ticks."""

    pts: "array[int]" = field(default_factory=lambda: array("q"))
    """By packet."""
    shown: "array[int]" = field(default_factory=lambda: array("q"))
    """The packet of each frame."""
    keyframes: list[Keyframe] = field(default_factory=list)
    last_duration: int = 0
    labelled: bool = True
    """Each packet carries its own frame's time. If not, frames can only be told apart by counting."""
    doubtful: bool = False
    """The codec may reorder frames but the times never do, as when a file was remuxed from AVI."""

    def runs(self, packets: Iterable[int]) -> list[tuple[int, int]]:
        """The least that must be decoded for these packets, as (keyframe number, last packet)."""
        runs: list[tuple[int, int]] = []
        margin = MAX_REORDERING if self.doubtful else 0  # Enough for any reordering to show itself.
        for packet in sorted(packets):
            key = bisect_right(self.keyframes, packet, key=lambda keyframe: keyframe.packet) - 1
            if key > 0 and self.pts[packet] < self.keyframes[key].pts:
                key -= 1  # In an open group, a frame shown before its keyframe leans on the group before.
            while runs and self.keyframes[key].packet <= runs[-1][1] + 1:
                key = min(key, runs.pop()[0])
            runs.append((key, min(packet + margin, len(self.pts) - 1)))
        return runs


def frame_ticks(stream: VideoStream) -> int:
    """A frame's nominal length, for those that give none."""
    rate = stream.guessed_rate or stream.average_rate or 25
    return max(round(1 / (float(rate) * float(stream.time_base or 1))), 1)


def read_index(container: InputContainer, stream: VideoStream) -> PacketIndex:
    index = PacketIndex()
    times, hidden = index.pts, set()
    step = frame_ticks(stream)
    spliceable = container.format.name in ("mpegts", "mpeg")
    longest_step = SPLICE_SECONDS / float(stream.time_base or 1)
    shift, clock, latest = 0, None, None
    # AVI stores only decoding times. The presentation times that FFmpeg adds are guesses.
    guessed = container.format.name == "avi" and stream.has_b_frames
    for packet in container.demux(stream):
        if not packet.size:
            continue
        pts = None if guessed else packet.pts
        if spliceable and (dts := packet.dts) is not None:
            if clock is not None and not 0 <= dts - clock <= longest_step:
                shift += clock + step - dts
                index.labelled = False
            clock = dts
        if pts is None:
            index.labelled = False
            pts = packet.dts if packet.dts is not None else times[-1] - shift + step if times else 0
        pts += shift
        if packet.is_keyframe:
            stop_if_closing()
            dts = pts if packet.dts is None else packet.dts
            index.keyframes.append(Keyframe(len(times), pts, dts, packet.size))
        if packet.is_discard:  # Cut away by an edit list.
            hidden.add(len(times))
        elif latest is None or pts > latest:
            latest, index.last_duration = pts, packet.duration or step
        times.append(pts)
        if len(times) > MAX_SOURCE_FRAMES:
            check_source_frames(len(times))
    _order_frames(index, hidden, stream)
    return index


def _order_frames(index: PacketIndex, hidden: set[int], stream: VideoStream) -> None:
    times = index.pts
    # A recording that starts in mid-stream has nothing to show until its first keyframe.
    first = index.keyframes[0] if index.keyframes else Keyframe(0, min(times, default=0), 0, 0)
    in_file = [n for n in range(first.packet, len(times)) if times[n] >= first.pts and n not in hidden]
    if not in_file:
        raise VideoError("it has no frames")
    in_time = sorted(in_file, key=times.__getitem__)
    index.doubtful = bool(stream.has_b_frames) and in_time == in_file
    if not index.keyframes or len({times[n] for n in in_time}) < len(in_time):
        index.labelled = False
    index.shown = array("q", in_time)
