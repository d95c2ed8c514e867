"""The fast way to chosen frames: seek over gaps, and decode only what they depend on."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import av
from av.container import InputContainer
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from asynceval.media.closing import stop_if_closing
from asynceval.media.packets import PacketIndex

# Reading past this many packets costs about as much as a seek.
SHORT_GAP = 64


class IndexMisled(Exception):
    """The decoder did not give the frames that the packets promised."""


class Seeker:
    """Checks every step against the index, so that it gives the right frames or raises IndexMisled."""

    def __init__(self, container: InputContainer, stream: VideoStream, index: PacketIndex) -> None:
        self._container, self._stream, self._index = container, stream, index
        self._keyframe_packets = {(key.pts, key.size): key.packet for key in index.keyframes}
        self._packets: Iterator[av.Packet[VideoStream]] = iter(())
        self._next_packet: int | None = None

    def frames(self, numbers: Sequence[int]) -> Iterator[tuple[int, VideoFrame]]:
        """`numbers` must ascend."""
        index = self._index
        wanted = {index.shown[number] for number in numbers}
        awaited = {index.pts[index.shown[number]]: number for number in numbers}
        in_turn = iter(numbers)
        try:
            for key, last in index.runs(wanted):
                latest = -math.inf
                for frame in self._decode_run(key, last, wanted):
                    if frame.pts is None or frame.pts <= latest or frame.is_corrupt:
                        raise IndexMisled
                    latest = frame.pts
                    if (number := awaited.pop(frame.pts, None)) is not None:
                        if number != next(in_turn):
                            raise IndexMisled
                        yield number, frame
        except av.FFmpegError as error:
            raise IndexMisled from error
        if awaited:
            raise IndexMisled

    def _decode_run(self, key: int, last: int, wanted: set[int]) -> Iterator[VideoFrame]:
        decoder = self._stream.codec_context
        skips = _can_skip(self._stream) and not self._index.doubtful
        first = self._index.keyframes[key].packet
        self._go_to(key)
        for number, packet in enumerate(islice(self._packets, last + 1 - first), first):
            stop_if_closing()
            if packet.pts != self._index.pts[number]:
                raise IndexMisled
            if skips:
                decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            yield from decoder.decode(packet)
        self._next_packet = last + 1
        yield from decoder.decode(None)
        decoder.flush_buffers()

    def _go_to(self, key: int) -> None:
        target = self._index.keyframes[key].packet
        at = self._next_packet
        if at is None or not 0 <= target - at <= SHORT_GAP:
            at = self._seek(key)
        for _ in islice(self._packets, target - at):
            pass

    def _seek(self, key: int) -> int:
        """Lands on that keyframe or an earlier one, and returns its packet number."""
        keyframes = self._index.keyframes
        # Formats differ in which clock they seek by, and some overshoot.
        for tick in (keyframes[key].pts, keyframes[key].dts, keyframes[max(key - 2, 0)].dts - 1):
            try:
                self._container.seek(tick, stream=self._stream)
            except av.FFmpegError:
                continue
            packets = (packet for packet in self._container.demux(self._stream) if packet.size)
            for packet in packets:
                number = self._keyframe_packets.get((packet.pts or 0, packet.size))
                if number is None:
                    continue
                if number > keyframes[key].packet:
                    break
                self._packets = chain([packet], packets)
                return number
        raise IndexMisled


def _can_skip(stream: VideoStream) -> bool:
    """Whether the frames that the decoder calls unreferenced really are."""
    decoder = stream.codec_context
    if decoder.name == "hevc":
        # A higher temporal layer may refer to them. The MP4-style header counts the layers.
        header = decoder.extradata or b""
        return len(header) > 21 and header[0] == 1 and header[21] >> 3 & 7 == 1
    return decoder.name in ("h264", "mpeg4", "mpeg2video")
