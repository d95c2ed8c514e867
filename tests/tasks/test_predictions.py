import pytest

from asynceval.core.errors import UsageError
from asynceval.tasks.predictions import read_predictions
from tests.tasks.builders import write


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.csv", 'QID,answer,Pred\n0008-0,gold,"None\nat all"\n0008-7,gold,\n'),
        ("p.json", '{"0008-0": "None\\nat all", "0008-7": null}'),
        ("p.jsonl", '{"id": "0008-0", "response": ["None\\nat all"]}\n{"id": "0008-7", "response": ""}'),
    ],
)
def test_replies_by_id(tmp_path, name, content):
    assert read_predictions(write(tmp_path / name, content)) == {"0008-0": "None\nat all", "0008-7": ""}


@pytest.mark.parametrize("header", ["id,answer,other", "id,pred,output"])
def test_an_unclear_reply_column_must_be_named(tmp_path, header):
    path = write(tmp_path / "p.csv", f"{header}\n1,A,B\n")
    with pytest.raises(UsageError, match="--reply-column"):
        read_predictions(path)
    assert read_predictions(path, reply_column=header.split(",")[2]) == {"1": "B"}


def test_two_replies_to_one_question_are_refused(tmp_path):
    with pytest.raises(UsageError, match="also the id of row 2"):
        read_predictions(write(tmp_path / "p.csv", "id,reply\n1,A\n1,B\n"))
