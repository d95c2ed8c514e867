"""The peers' ways to frames. This file runs in the peers' own environment, so it imports nothing of ours.

python -m venv peers && peers/bin/pip install decord opencv-python-headless imageio-ffmpeg
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def cpu_seconds():
    """Of this process and the programs that it ran."""
    return sum(os.times()[:4])


def measure(python, peer, **arguments):
    """Called from our environment. Returns the peer's CPU seconds, without its start-up."""
    done = subprocess.run(
        [python, "-I", __file__, peer, json.dumps(arguments)], check=True, stdout=subprocess.PIPE, text=True
    )
    return float(done.stdout.split()[-1])


def cut_and_seek(clips):
    """Cuts each clip by stream copy, then seeks to each of its frames with OpenCV, on one thread."""
    import cv2
    import imageio_ffmpeg

    ffmpeg = imageio_ffmpeg.get_ffmpeg_exe()
    cv2.setNumThreads(1)
    began = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        cut = str(Path(folder, "clip.mp4"))
        for path, start, end, count in clips:
            window = ["-ss", str(start), "-i", path, "-t", str(end - start)]
            subprocess.run([ffmpeg, "-v", "error", "-nostdin", "-y", *window, "-c", "copy", cut], check=True)
            capture = cv2.VideoCapture(cut, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
            fps = capture.get(cv2.CAP_PROP_FPS)
            for step in range(count):
                capture.set(cv2.CAP_PROP_POS_FRAMES, int(step * (end - start) / count * fps))
                frame = capture.read()[1]
                scale = min(720 / max(frame.shape), 1)
                frame = cv2.resize(frame, None, fx=scale, fy=scale)
                base64.b64encode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 85])[1])
            capture.release()
    return cpu_seconds() - began


def decord_batch(path, count):
    """Evenly spaced frames as arrays, on one thread. No JPEG is made."""
    import decord

    began = cpu_seconds()
    reader = decord.VideoReader(path, num_threads=1)
    frames = reader.get_batch([step * (len(reader) - 1) // (count - 1) for step in range(count)]).asnumpy()
    assert len(frames) == count
    return cpu_seconds() - began


if __name__ == "__main__":
    print({"opencv": cut_and_seek, "decord": decord_batch}[sys.argv[1]](**json.loads(sys.argv[2])))
