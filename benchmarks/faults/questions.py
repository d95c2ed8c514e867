"""Generated questions that carry their id in their text, so that the ledger shows what was bought."""

import json
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

Row = dict[str, Any]

VIDEOS = 4
_SECONDS, _FPS, _WIDTH, _HEIGHT = 6, 4, 64, 48
# The simulated model says "I cannot tell from what I was shown", which these score from 0 to 5.
_GOLD_ANSWERS = ("cannot tell", "a red cube", "cannot tell what shown here", "tell what shown and why not")


def invent(number: int, seed: int, *, videos: bool) -> Row:
    """Half are open-ended and need the judge. With `videos`, three in four show a window of one."""
    chance = Random(f"{seed} {number}")
    row: Row = {"id": f"q{number}", "question": f"[q{number}] What happens?", "topic": f"t{number % 3}"}
    if number % 2:
        row["answer"] = chance.choice(_GOLD_ANSWERS)
    else:
        row |= {"options": ["it falls", "it rises", "nothing"], "answer": chance.choice("ABC")}
    if videos and chance.random() < 0.75:
        start = chance.randrange(_SECONDS - 2)
        row |= {"video": f"v{chance.randrange(VIDEOS)}.mp4", "start": start, "end": start + 2}
    return row


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def write_noise(path: Path, seed: str) -> None:
    """No two frames are alike, so a wrong frame changes the hash of the prompt."""
    import numpy as np

    from asynceval.media.synthesis import write_video

    pixels = np.frombuffer(Random(seed).randbytes(_SECONDS * _FPS * _HEIGHT * _WIDTH * 3), np.uint8)
    write_video(path, pixels.reshape(-1, _HEIGHT, _WIDTH, 3), width=_WIDTH, height=_HEIGHT, fps=_FPS)
