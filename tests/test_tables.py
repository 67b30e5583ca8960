"""Questions and answers in the shapes that datasets and spreadsheets give them."""

import json
import pickle
import re
import zipfile

import pytest

from tests.samples import annotation, flat, write
from vqafast.data.lists import read_answer_list, read_question_ids
from vqafast.data.questions import read_questions
from vqafast.data.vocabulary import tokenize
from vqafast.errors import VqaError

EXPECTED = [(0, "Café, or tea?", "a.jpg", ("tea",)), (1, "How many?", "b.jpg", ("2",))]
ROWS = [
    {"id": 0, "image": "a.jpg", "question": "Café, or tea?", "answer": "tea"},
    {"id": "1", "image": "b.jpg", "question": "How many?", "answer": 2.0},
]
CSV = 'id,image,question,answer\n0,a.jpg,"Café, or tea?",tea\n1,b.jpg,How many?,2\n'
BARS = "a.jpg|Café, or tea?|tea\nb.jpg|How many?|2\n"


def read(folder, content, **options):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (path := folder / "table").write_bytes(text.encode() if isinstance(text, str) else text)
    return [
        (one.question_id, one.question.text, one.question.images[0], one.annotation.answers)
        for one in read_questions([path], **options)
    ]


SAME = {
    "json": ROWS,
    "wrapped": {"dataset_name": "x", "data": ROWS},
    "by id": {row["id"]: {**row, "id": row["id"]} for row in ROWS},
    "by column": {key: {at: row[key] for at, row in enumerate(ROWS)} for key in ROWS[0]},
    "nested": {"images": [{"image": row["image"], "qa_pairs": [row]} for row in ROWS]},
    "json lines": "\r\n\r\n".join(map(json.dumps, ROWS)),
    "pickle": pickle.dumps(ROWS),
    "csv": CSV,
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "title": "Questions, with answers\n\n" + CSV,
    "blank rows": CSV.replace("\n", "\n\n,,,\n"),
    "headings": CSV.replace("id,image,question,answer", "Question ID, Image Name,QUESTION,Answer "),
    "decomposed accents": CSV.replace("é", "e\u0301"),
    "semicolons": "sep=;\nimage;question;answer\n" + BARS.replace("|", ";"),
    "tabs": "image\tquestion\tanswer\n" + BARS.replace("|", "\t"),
    "joined files": CSV.replace("\n1,", "\nid,image,question,answer\n1.0,"),
}


@pytest.mark.parametrize("shape", SAME)
def test_each_shape_gives_the_same_questions(tmp_path, shape):
    assert read(tmp_path, SAME[shape]) == EXPECTED


def test_named_and_numbered_columns(tmp_path):
    named = {"image": "Bild", "question": "Frage", "answer": "Antwort"}
    assert read(tmp_path, "Bild|Frage|Antwort\n" + BARS, columns=named) == EXPECTED
    for content in (BARS, [line.split("|") for line in BARS.splitlines()]):
        assert read(tmp_path, content, columns=["image=1", "question=2", "answer=3"]) == EXPECTED


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("answers", "\"['a', 'b']\"", {}),
        ("answer", '"[""a"", ""b""]"', {}),
        ("answer_1,answer_2,answer_3", "a,b,", {}),
        ("answer,answer", "a,b", {}),
        ("answers", "a; b", {"answer_separator": ";"}),
        ("Ann,Bo", "a,b", {"columns": {"answers": ["Ann", "Bo"]}}),
    ],
)
def test_several_answers(tmp_path, header, cells, options):
    table = f"image,question,{header}\n1,Why?,{cells}\n"
    assert read(tmp_path, table, **options)[0][3] == ("a", "b")


@pytest.mark.parametrize("answer", [{"answers": "a, b"}, {"answer": "a|b"}, {"answer": "[1, 2]"}])
def test_a_json_text_is_one_answer(tmp_path, answer):
    assert read(tmp_path, [{"image": 1, "question": "Why?", **answer}])[0][3] == (*answer.values(),)


VOTES = [{"answer": "red", "raw_answer": "Red", "answer_confidence": "yes", "answer_id": 1}]
# A record of each, with its own field names.
DATASETS = {
    "A-OKVQA": [
        {"image_id": "x", "question_id": "7a", "question": "Why?", "choices": ["red", "b"]}
        | {"correct_choice_idx": 0, "direct_answers": ["red"]}
    ],
    "CLEVR": {
        "info": {},
        "questions": [
            {"image_index": 0, "image_filename": "x", "question": "Why?", "answer": "red"}
        ],
    },
    "GQA": {
        "07": {"imageId": "x", "question": "Why?", "answer": "red", "types": {"detailed": "a"}}
    },
    "PathVQA": [{"img_id": "x", "label": {"red": 1}, "question_id": 7, "sent": "Why?"}],
    "SLAKE": [{"img_id": 1, "img_name": "x", "question": "Why?", "answer": "red", "triple": ["_"]}],
    "TextVQA": {"data": [{"image_id": "x", "question": "Why?", "answers": ["red"], "set_name": 1}]},
    "VizWiz": [{"image": "x", "question": "Why?", "answers": VOTES, "answerable": 1}],
}


@pytest.mark.parametrize("name", DATASETS)
def test_other_datasets_need_no_options(tmp_path, name):
    assert [row[1:] for row in read(tmp_path, DATASETS[name])] == [("Why?", "x", ("red",))]


def test_daquar(tmp_path):
    expected = [(0, "what is in the image ?", "image3", ("desk, chair",))]
    assert read(tmp_path, "what is in the image3 ?\ndesk, chair\n") == expected


def test_chinese_questions_have_words():
    assert tokenize("是CT吗\uff1f") == ["是", "ct", "吗"]


def test_where(tmp_path):
    rows = [flat(key, lang=lang) for key, lang in enumerate(["en", "zh", "EN ", "de"])]
    assert [row[0] for row in read(tmp_path, rows, where=["lang=en", "lang=de"])] == [0, 2, 3]


def test_where_on_annotations_leaves_out_their_questions(tmp_path):
    questions = [{"question_id": key, "image_id": 1, "question": "Why?"} for key in (1, 2)]
    both = {"questions": questions, "annotations": [annotation(1, "a", "x"), annotation(2, "b")]}
    assert read(tmp_path, both, where={"question_type": "x"}) == [(1, "Why?", "1", ("a",))]


@pytest.mark.parametrize(
    "names",
    [
        ("v2_OpenEnded_mscoco_test-dev2015_questions", "v2_OpenEnded_mscoco_test2015_questions"),
        ("MultipleChoice_mscoco_val2014_questions", "OpenEnded_mscoco_val2014_questions"),
    ],
)
def test_official_zips_hold_questions_twice(tmp_path, names):
    questions = [{"question_id": key, "image_id": 1, "question": "Why?"} for key in (1, 2)]
    with zipfile.ZipFile(tmp_path / "Questions.zip", "w") as archive:
        for count, name in enumerate(names, 1):
            archive.writestr(f"{name}.json", json.dumps({"questions": questions[:count]}))
    assert [one.question_id for one in read_questions([tmp_path / "Questions.zip"])] == [1, 2]


FAULTS = [
    (CSV + "2,c.jpg,Red, or blue?,red\n", {}, "line 4: 5 cells instead of 4"),
    (CSV + "2,c.jpg,Why?\n", {}, "line 4: 3 cells instead of 4"),
    (CSV + '2,c.jpg,"Why?,no\n3,d.jpg,Why?,no\n', {}, "line 4: unexpected end of data"),
    (CSV + "0,a,b,c\n1,a,b,c\n", {}, "id 0 is used twice"),
    (CSV + "0,a,b,c\n1,a,b,c\n", {}, "2 records are faulty (lines 4, 5)"),
    (CSV + ",c.jpg,Why?,no\n", {}, 'line 4: "id" is empty here'),
    (CSV + "2,c.jpg,,no\n", {}, 'line 4: "question" is empty'),
    (CSV + "2,c.jpg,Why?,a|b\n", {}, "line 4: 'a|b' could be one answer or several"),
    (CSV + "x" * (1 << 20), {}, "line 4: longer than 1 MB"),
    (CSV.encode("cp1252"), {}, "is not UTF-8"),
    (CSV, {"columns": ["answer=Antwort"]}, "names Antwort, which no file has"),
    (CSV, {"columns": ["colour=x"]}, "no field colour"),
    (CSV, {"where": ["image=c.jpg"]}, "no record has image=c.jpg, only a.jpg, b.jpg"),
    (BARS, {}, "has no header row"),
    ("image,question,answer,answer1,answer2\n1,Why?,a,a,b\n", {}, "could be votes or choices"),
    ([flat(1, answer=0, choices=["a", "b"])], {}, "numbers one of its choices"),
    ([{"img_id": 1, "sent": "Why?", "label": {"a": 0.3}}], {}, '"label" holds scores'),
    ([flat(1, note="x" * (1 << 20))], {}, "record 1: larger than 1 MB"),
    ('[\n{"answer": NaN}]', {}, "table, line 2: JSON is malformed"),
    ([annotation(1, "a"), annotation(1, "b")], {}, "record 2: question id 1 is used twice"),
]


@pytest.mark.parametrize(("content", "options", "message"), FAULTS, ids=[one[2] for one in FAULTS])
def test_a_fault_is_named(tmp_path, content, options, message):
    with pytest.raises(VqaError, match=re.escape(message)):
        read(tmp_path, content, **options)


@pytest.mark.parametrize(
    "content",
    [
        b'["no", 2]',
        b'{"2": 1, "no": 0}',
        b'[{"2": 1, "no": 0}, {"0": "no", "1": "2"}]',
        b"\xef\xbb\xbfno\r\n\r\n2\r\n",
        pickle.dumps(["no", "2"]),
    ],
)
def test_answer_lists(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert read_answer_list(tmp_path / "list") == ["no", "2"]


@pytest.mark.parametrize(
    "content",
    [
        b'[7, "8"]',
        b'{"7": "other", "8": "yes/no"}',
        b"7\n8\n",
        b"Question ID\n7\n8\n",
        b'Test ids\n\n"question_id",\n"7",\n"8",\n',
        b"qid;answer\n7;a\n8;b\n",
        json.dumps({"questions": [flat(7), flat(8)]}).encode(),
        pickle.dumps({7, 8}),
    ],
)
def test_lists_of_question_ids(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert sorted(read_question_ids(tmp_path / "list")) == [7, 8]


def test_a_spreadsheets_own_format_is_named(tmp_path):
    with pytest.raises(VqaError, match="save it as CSV"):
        read_questions([write(tmp_path / "questions.xlsx", 0)])
