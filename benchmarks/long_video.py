"""CPU for 32 frames of a one-hour video, against a full decode and against decord.

    python -m benchmarks.long_video DATA --peers peers/bin/python

The hour is 25 s of DATA's longest Video-TT video, encoded with x264's defaults and repeated. Our figure is
for a cold cache, so it includes hashing the file, reading its header and writing the JPEGs.
"""

import argparse
import asyncio
import tempfile
import time
from fractions import Fraction
from itertools import count, islice
from pathlib import Path
from statistics import median

import av

from asynceval.core.framing import FrameRule
from asynceval.core.question import Clip, Source
from asynceval.media import MediaLibrary
from benchmarks import frames_peers
from benchmarks.frames import decode_everything, videos_in

FRAMES, FPS, LOOP_FRAMES = 32, 30, 750


def write_long_video(original, path, seconds):
    loop = path.with_name("loop.mp4")
    with av.open(str(original)) as source, av.open(str(loop), "w") as output:
        given = source.streams.video[0]
        stream = output.add_stream("libx264", FPS, width=given.width, height=given.height)
        for number, frame in enumerate(islice(source.decode(given), LOOP_FRAMES)):
            frame.pts, frame.time_base, frame.pict_type = number, Fraction(1, FPS), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    with av.open(str(loop)) as source, av.open(str(path), "w") as output:
        given = source.streams.video[0]
        stream = output.add_stream_from_template(given)
        for shift in count(0, given.duration):
            if shift * given.time_base >= seconds:
                break
            source.seek(0)
            for packet in source.demux(given):
                if packet.size:
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    output.mux(packet)


async def ours(path):
    with tempfile.TemporaryDirectory() as cache:
        began, source = time.process_time(), Source(str(path))
        async with MediaLibrary(Path(cache), limit_bytes=10**9, workers=1) as library:
            await library.digests([source])
            hashed = time.process_time()
            await library.info(source)
            async with library.frames(Clip(source), FrameRule(count=FRAMES)) as images:
                assert len({image.time for image in images}) == FRAMES
        return time.process_time() - began, hashed - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds video-tt/")
    parser.add_argument("--peers", help="the Python of an environment with decord")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.mp4")
        original = max(videos_in(arguments.data / "video-tt"), key=lambda video: video.stat().st_size)
        write_long_video(original, path, arguments.minutes * 60)
        print(f"{arguments.minutes:g} minutes, {path.stat().st_size / 1e6:.0f} MB; medians")
        asyncio.run(ours(path.with_name("loop.mp4")))  # Start-up is left out.
        our_runs, peer_runs = [], []
        for _ in range(arguments.repeats):
            our_runs.append(asyncio.run(ours(path)))
            if arguments.peers:
                peer_runs.append(
                    frames_peers.measure(arguments.peers, "decord", path=str(path), count=FRAMES)
                )
        cpu, hashing = map(median, zip(*our_runs, strict=True))
        print(f"asynceval    {cpu:7.2f} CPU s, {hashing:.2f} of them for the hash")
        if peer_runs:
            peer = median(peer_runs)
            print(f"decord       {peer:7.2f} CPU s   ours is {cpu / peer:.2f}x that (target: at most 1)")
        full = decode_everything([path])
        print(f"full decode  {full:7.2f} CPU s   {full / cpu:.1f}x ours (target: at least 20; one run)")


if __name__ == "__main__":
    main()
