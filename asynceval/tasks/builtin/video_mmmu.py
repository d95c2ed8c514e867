"""VideoMMMU keeps the track in a folder's name, the subject in the id, and several golds in one text."""

import re
from collections.abc import Iterator
from pathlib import Path

from asynceval.tasks.declared import Declared
from asynceval.tasks.tables import Columns, Problems, Row

_LECTURE = "Answer from the lecture in the video. Disregard the quiz at its end."
TASKS = {
    "Perception": _LECTURE,
    "Comprehension": _LECTURE,
    "Adaptation": "Learn from the lecture, and apply it to the problem below, whose picture ends the video.",
}
SUBJECTS = {
    "Art": "Art Art_Theory Design Music",
    "Business": "Accounting Economics Finance Manage Marketing",
    "Science": "Biology Chemistry Geography Math Physics",
    "Medicine": "Basic_Medical_Science Clinical_Medicine Diagnostics_and_Laboratory_Medicine Pharmacy "
    "Public_Health",
    "Humanities": "History Literature Psychology Sociology",
    "Engineering": "Agriculture Architecture_and_Engineering Computer_Science Electronics Energy_and_Power "
    "Materials Mechanical_Engineering",
}
DISCIPLINES = {subject: name for name, subjects in SUBJECTS.items() for subject in subjects.split()}


class VideoMMMU(Declared):
    def rows(self, path: Path, columns: Columns, problems: Problems) -> Iterator[Row]:
        for row in super().rows(path, columns, problems):
            places = f"{row.keys} {path.parent.name} {path.name}".lower()
            track = next((track for track in TASKS if track.lower() in places), "")
            subject = row.name("id").partition("_")[2].rpartition("_")[0]
            if not track:
                row.fail("id", f"is in no track. Name the file or its folder after one: {', '.join(TASKS)}.")
            if subject not in DISCIPLINES:
                row.fail("id", "must hold one of the 30 subjects, as validation_Math_7 does.")
            row.cells |= {"track": track, "task": TASKS.get(track), "subject": subject.replace("_", " ")}
            row.cells["discipline"] = DISCIPLINES.get(subject)
            if not row.items("options"):
                gold = row.text("answer")
                golds = re.findall(r"[^\[\]', ]+", gold) if gold.startswith("[") else [gold]
                numeric = all(re.fullmatch(r"-?[\d./]+", one) for one in golds)
                row.cells |= {"answer": golds, "graded_by": "number" if numeric else "exact"}
            yield row
