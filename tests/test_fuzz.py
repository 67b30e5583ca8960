"""Whatever a file holds, our parsers give a result or a VqaError; what was written comes back."""

import csv
import io
import json
import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import annotation, flat, regions_of, tsv_line, write, write_h5
from vqafast.data.features.image import ImageFeatures
from vqafast.data.features.sources import read_features
from vqafast.data.glove import read_glove
from vqafast.data.lists import read_answer_list, read_question_ids
from vqafast.data.questions import read_questions
from vqafast.errors import VqaError
from vqafast.evaluation.score import score

many = settings(max_examples=150)
FIELDS = "question_id image_id image question answer answers label questions types choices x"
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab ,|[]'1", max_size=5)
names = st.sampled_from(FIELDS.split())
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=8
)
records = st.lists(st.dictionaries(names, values).map(lambda more: flat(1) | more), max_size=2)
words = st.text(st.sampled_from("aZé是 ,;\t\"'\n?"), min_size=1, max_size=8).filter(str.strip)


@st.composite
def damaged(draw, samples):
    """A good file with a few pieces cut out, repeated or replaced."""
    content = draw(st.sampled_from(samples))
    marks = st.sampled_from([bytes([mark]) for mark in b'\t\n\r,;"[]{}-9\0\xff'])
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        end = start + draw(st.sampled_from([0, 1, 4, 30, len(content)]))
        piece = draw(marks | st.binary(max_size=2) | st.just(content[start:end] * 2))
        content = content[:start] + piece + content[end:]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read_in_every_way(folder, content):
    (path := folder / "file").write_bytes(content)
    annotations = write(folder / "annotations.json", [flat(1)])
    features = write_h5(folder / "features.h5", image_features=np.ones((1, 2, 4)))
    for reader in (
        lambda: read_questions([path]),
        lambda: read_questions([path], where=["x=a"], columns=["image=1", "question=2"]),
        lambda: score(annotations, path),
        lambda: score(path, annotations),
        lambda: read_answer_list(path),
        lambda: read_question_ids(path),
        lambda: read_glove(path, ["cat", "is"]),
        lambda: list(read_features([features, path])),
    ):
        with suppress(VqaError):
            reader()


TABLES = [
    json.dumps([flat(1), flat(2)]).encode(),
    json.dumps({"annotations": [annotation(1, ["a", "b"])]}).encode(),
    "\n".join(json.dumps(flat(key)) for key in (1, 2)).encode(),
    b"Title\nid,image,question,answers\n1,a.jpg,\"Why, then?\",\"['a', 'b']\"\n",
    b"what is in the image3 ?\ndesk\n",
    b"cat 1 2\nis 3 4\n",
    pickle.dumps([flat(1, answer=np.array(["a"]))], 2),
    pickle.dumps({np.int64(1): 0}),
]


@many
@given(damaged(TABLES))
def test_damaged_tables(folder, content):
    read_in_every_way(folder, content)


@many
@given(values | records, st.sampled_from([pickle.dumps, lambda value: json.dumps(value).encode()]))
def test_any_values(folder, value, encode):
    read_in_every_way(folder, encode(value))


@many
@given(st.lists(st.tuples(words, words), min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_a_written_table_comes_back(folder, rows, delimiter, quotes_all):
    text = io.StringIO()
    quoting = csv.QUOTE_ALL if quotes_all else csv.QUOTE_MINIMAL
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("image", "question", "answer"), *((1, *row) for row in rows)])
    (folder / "file").write_bytes(text.getvalue().encode())
    read = [
        (one.question.text, *one.annotation.answers) for one in read_questions([folder / "file"])
    ]
    assert read == [(question.strip(), answer.strip()) for question, answer in rows]


@many
@given(st.lists(st.tuples(st.integers(-1, 9), st.text("aé\u0301 "), st.lists(words)), max_size=3))
def test_official_files_read_the_same_whole_or_by_record(folder, rows):
    def outcome(**more):
        both = {
            "questions": [{"question_id": k, "image_id": 1, "question": q} for k, q, _ in rows],
            "annotations": [annotation(k, answers) | more for k, _, answers in rows if answers],
        }
        try:
            return read_questions([write(folder / "file", both)])
        except VqaError as error:
            return str(error)

    assert outcome() == outcome(unofficial=1)


@many
@given(damaged(["".join(tsv_line(key, regions_of(key)) for key in range(3)).encode()]))
def test_damaged_tsv(folder, content):
    (folder / "file").write_bytes(content)
    with suppress(VqaError):
        for image in read_features([folder / "file"]):
            assert not isinstance(image, ImageFeatures) or image.boxes.shape == (3, 4)


def saved(save, *arguments, **arrays):
    save(stream := io.BytesIO(), *arguments, **arrays)
    return stream.getvalue()


ARRAYS = [
    saved(np.save, regions_of(1)),
    saved(np.save, {"features": regions_of(1), "bbox": np.ones((3, 4))}),
    saved(np.savez, x=regions_of(1), num_bbox=3),
]


@many
@given(damaged(ARRAYS))
def test_a_damaged_array_file_is_one_image_good_or_bad(folder, content):
    (folder / "1.npy").write_bytes(content)
    assert [image.name for image in read_features([folder / "1.npy"])] == ["1"]
