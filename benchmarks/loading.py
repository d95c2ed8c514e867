"""How long question files take to load, and how much memory they need. The data is generated.

python -m benchmarks.loading
"""

import csv
import tempfile
import time
import tracemalloc
from pathlib import Path

import orjson
import pyarrow
import pyarrow.parquet

from asynceval.tasks import load_task

ROWS = 200_000


def write_video_tt(folder: Path) -> None:
    videos = folder / "Benchmark-AllVideos-LQ"
    videos.mkdir(parents=True)
    rows = []
    for group in range(1000):
        (videos / f"video{group}.mp4").touch()
        for digit in "01237":
            choice = digit == "7"
            rows.append(
                {
                    "qid": f"{group:04}-{digit}",
                    "video_id": f"video{group}",
                    "capability": f"Capability {group % 18}",
                    "question": f"What happens in video {group}?"
                    + "\nA. One\nB. Two\nC. Six\nD. Ten" * choice,
                    "question_prompt": "E. None of the above\nPick one." if choice else "Explain.",
                    "answer": "B" if choice else "Two cups fall, as the last scene shows. " * 5,
                }
            )
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "test_all.parquet")


def write_custom(path: Path, count: int) -> Path:
    rows = [
        {
            "id": f"q{number}",
            "question": f"Which shape leaves scene {number} first?",
            "options": "the circle | the square | the star | none of them",
            "answer": "ABCD"[number % 4],
            "video": f"clips/{number % 1000}.mp4",
            "topic": f"topic {number % 12}",
        }
        for number in range(count)
    ]
    if path.suffix == ".jsonl":
        path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
        return path
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def cpu_seconds(name: str, data: Path, repeats: int) -> float:
    task, times = load_task(name), []
    for _ in range(repeats):
        start = time.process_time()
        task.load(data)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_video_tt(folder / "video-tt")
        print(f"Video-TT, 5,000 rows: {cpu_seconds('video-tt', folder / 'video-tt', 5):.2f} s of CPU")
        for suffix in (".jsonl", ".csv"):
            small = cpu_seconds("custom", write_custom(folder / f"small{suffix}", ROWS // 10), 2)
            large = cpu_seconds("custom", write_custom(folder / f"large{suffix}", ROWS), 1)
            print(
                f"custom {suffix}, {ROWS:,} rows: {large:.1f} s of CPU, {large / small:.1f}x a tenth of them"
            )
        tracemalloc.start()
        dataset = load_task("custom").load(folder / "small.jsonl")
        kept, peak = tracemalloc.get_traced_memory()
        count = len(dataset.questions)
        print(f"custom, {count:,} rows: {kept / count:.0f} bytes each, {peak / kept:.2f}x that at peak")


if __name__ == "__main__":
    main()
