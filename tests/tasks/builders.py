"""Small data sets, written in the releases' layouts."""

import csv
import io
import tarfile
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from asynceval.core.errors import UsageError
from asynceval.core.request import Image
from asynceval.tasks import load_task


def load(name, data, **options):
    return load_task(name, options, {}).load(data)


def refusal(name, data, **options):
    with pytest.raises(UsageError) as caught:
        load(name, data, **options)
    return str(caught.value)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), content)
    return content.getvalue()


def as_xlsx(rows, edit=lambda book: None):
    book = openpyxl.Workbook()
    for cells in (list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(cells)
    edit(book)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def as_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def as_tar(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def frames(*times):
    return [Image(base64=None, width=2, height=2, time=time) for time in times]


def outline(parts):
    return [part.time if isinstance(part, Image) else part.text for part in parts]


def video_tt_rows(group="0008", video="-AkqqHcJYgg", digits="01237"):
    open_ended = {"question": " What falls? ", "question_prompt": "Explain.", "answer": "A cup, off a desk."}
    choice = {
        "question": "What falls?\nA. A cup\nB. None",
        "question_prompt": "E. None of the above\nPick a letter (A, B, C, D or E).",
        "answer": "E",
    }
    shared = {"video_id": video, "capability": "Plot Attribute"}
    return [{"qid": f"{group}-{d}", **shared, **(choice if d == "7" else open_ended)} for d in digits]


def gameplay_row(name="q1", **changes):
    return {
        "id": name,
        "game_name": "Chess",
        "video_1_file_name": "annotation/p/videos/a.mp4",
        "video_indices": "0",
        "video_start": 2,
        "video_end": 9,
        "question_code": "WO2SA-IDENT",
        "task_name": "Cross-Entity Referring",
        "question_level": 2,
        "question": "What moved?",
        "correct_option": "the rook",
        "distractor_1": "the pawn",
        "distractor_1_type": "scene",
        "distractor_2": "",
        "distractor_2_type": "",
        "distractor_3": "None",
        "distractor_3_type": "temporal",
    } | changes


def long_video_row(video="v1", **changes):
    return {
        "id": f"{video}_0",
        "video_path": f"{video}.mp4",
        "subtitle_path": f"{video}_en.json",
        "question": "Who speaks?",
        "candidates": ["a man", "a woman"],
        "correct_choice": 1,
        "duration": 12.0,
        "duration_group": 15,
        "question_category": "T2O",
        "starting_timestamp_for_subtitles": 0,
    } | changes


def mvbench_row(video, **changes):
    return {"video": video, "question": "How many?", "candidates": ["3", "1"], "answer": "1"} | changes
