"""From users' files to the prepared dataset."""

import gzip
import json
import zipfile

import numpy as np
import pytest
import torch

from tests.samples import (
    annotation,
    fails,
    flat,
    loader_of,
    regions_of,
    run,
    tsv_line,
    write,
    write_tsv,
)
from vqafast.data.batches import labels_of
from vqafast.data.dataset import Dataset
from vqafast.data.features.hdf5 import write_hdf5
from vqafast.data.features.names import image_key
from vqafast.data.prepare import prepare
from vqafast.errors import VqaError

TRAIN = [
    flat(1, "What is it?", "Cat"),
    flat(2, "How many cats?", 2, image=2),
    flat(3, "What is it?", "the cat"),
]
TEST = [flat(4, "What is that?", "dog", image=2)]


def prepared(folder, train=TRAIN, test=TEST, features=None, **options):
    train = train if not isinstance(train[0], dict) else write(folder / "train.json", train)
    features = features or write_tsv(folder / "features.tsv", [2, 1])
    prepare(train, write(folder / "test.json", test), features, folder / "out", **options)
    return Dataset(folder / "out")


def contents(dataset):
    arrays = {key: array.tolist() for key, array in vars(dataset.split("train")).items()}
    return dataset.vocabulary, arrays, dataset.features.values.tolist()


def test_flat_records(tmp_path):
    dataset = prepared(tmp_path)
    train, test = dataset.split("train"), dataset.split("test")
    assert dataset.vocabulary.answers == ["cat", "2"]
    assert dataset.vocabulary.words == ["what", "is", "it", "how", "many", "cats", "cat", "2"]
    assert train.tokens[0].tolist() == [8] * 11 + [0, 1, 2]
    assert test.tokens[0].tolist() == [8] * 11 + [0, 1, 8]
    assert labels_of(train, np.arange(3)).scores.tolist() == [[1.0]] * 3
    assert not test.votes.any()
    batch = loader_of(dataset).batch(np.arange(3))
    expected = torch.tensor(np.stack([regions_of(image) for image in (1, 2, 1)])).half()
    assert torch.equal(batch.features[batch.image_index], expected)


def test_official_files_are_joined_by_id_and_votes_become_scores(tmp_path):
    questions = [
        {"question_id": key, "image_id": 1, "question": "What's that, " + "big " * 20}
        for key in (7, 8, 9)
    ]
    annotations = [
        annotation(9, ["rare"] * 10),
        annotation(8, ["two"] * 2 + ["2", "cat"] + ["x"] * 6),
        annotation(7, ["cat"] * 5 + ["two"] * 2 + ["y"] * 3),
    ]
    files = [
        write(tmp_path / "a.json", {"info": {}, "annotations": annotations}),
        write(tmp_path / "q.json", questions),
    ]
    dataset = prepared(tmp_path, files)
    labels = labels_of(dataset.split("train"), np.arange(3))
    dense = torch.zeros(3, 3).scatter_add(1, labels.answers, labels.scores)
    assert dataset.vocabulary.answers == ["cat", "2", "rare"]
    torch.testing.assert_close(dense, torch.tensor([[1, 0.6, 0], [0.3, 0.9, 0], [0, 0, 1]]))
    assert dataset.split("train").tokens[0].tolist() == [0, 1, 2] + [3] * 11


def test_rare_answers_are_left_out_on_request(tmp_path):
    dataset = prepared(tmp_path, min_answer_count=2)
    assert dataset.vocabulary.answers == ["cat"]
    assert dataset.split("train").votes.sum(1).tolist() == [1, 0, 1]


def test_unannotated_types_are_the_longest_training_type_that_opens_the_question(tmp_path):
    train = [flat(n, question_type=name) for n, name in enumerate(["what", "What color", "is the"])]
    test = [
        flat(10 + n, text) for n, text in enumerate(["What color is it?", "What?", "Is there one?"])
    ]
    dataset = prepared(tmp_path, train, test)
    types = [
        dataset.vocabulary.question_types[index] for index in dataset.split("test").question_type
    ]
    assert types == ["what color", "what", "none of the above"]


def test_without_any_types_common_openings_become_the_types(tmp_path):
    train = [flat(n, f"How many things{n}?") for n in range(20)] + [flat(99, "Why?")]
    assert prepared(tmp_path, train).vocabulary.question_types == [
        "how",
        "how many",
        "none of the above",
    ]


def test_test_questions_never_reach_training(tmp_path):
    dataset = prepared(tmp_path, TRAIN, [TRAIN[1], flat(1, "Same id, another question?")])
    assert dataset.references("train").question_ids == [1, 3]
    assert "2" not in dataset.vocabulary.answers


@pytest.mark.parametrize(
    "variant", ["bom", "gzip", "zip", "upper-case keys", "text ids", "blank rows", "two files"]
)
def test_variants_give_the_clean_files_result(tmp_path, variant):
    (tmp_path / "clean").mkdir()
    text, files = json.dumps(TRAIN), [tmp_path / "train.json"]
    if variant == "bom":
        files[0].write_text(text, "utf-8-sig")
    elif variant == "gzip":
        files = [tmp_path / "train.json.gz"]
        files[0].write_bytes(gzip.compress(text.encode()))
    elif variant == "zip":
        files = [tmp_path / "train.zip"]
        with zipfile.ZipFile(files[0], "w") as archive:
            archive.writestr("data/train.json", text)
            archive.writestr("__MACOSX/data/._train.json", "junk")
    elif variant == "two files":
        files = [write(tmp_path / "a.json", TRAIN[:1]), write(tmp_path / "b.json", TRAIN[1:])]
    else:
        rows = {
            "upper-case keys": [
                {key.upper(): value for key, value in row.items()} for row in TRAIN
            ],
            "text ids": [row | {"qid": str(row["qid"])} for row in TRAIN],
            "blank rows": [{}, *TRAIN, None, dict.fromkeys(TRAIN[0], "")],
        }
        write(files[0], rows[variant])
    assert contents(prepared(tmp_path, files)) == contents(prepared(tmp_path / "clean"))


def test_without_one_numbering_the_wording_finds_test_questions(tmp_path):
    def table(name, *rows):
        (tmp_path / name).write_text("\n".join(["id,image,question,answer", *rows]))
        return tmp_path / name

    train, features = table("a.csv", "1,1,Why?,a", "2,2,Why?,b"), write_tsv(tmp_path / "f", [1, 2])
    for key, counts in {3: (0, 1), 1: (1, 0), "": (1, 0)}.items():
        test = table("b.csv", f"{key},2.jpg,why,b")
        summary = prepare(train, test, features, tmp_path / f"out{key}")
        assert (summary.repeated_in_test, summary.alike_in_test) == counts


def test_a_test_split_without_answers(tmp_path):
    dataset = prepared(tmp_path, test=[{"question_id": 9, "image_id": 2, "question": "What?"}])
    assert not dataset.has_answers("test") and dataset.question_ids("test") == [9]


def test_incomplete_questions_are_dropped_only_on_request(tmp_path):
    test = [*TEST, flat(5, answer="")]
    with pytest.raises(VqaError, match=r"test\.json: 1 questions have no answers .*--drop-inc"):
        prepared(tmp_path, test=test)
    train = [*TRAIN, flat(6, "Unseen?", "bird", image=77), flat(7, answer=None)]
    dataset = prepared(tmp_path, train, test, drop_incomplete=True)
    assert (dataset.question_ids("train"), dataset.question_ids("test")) == ([1, 2, 3], [4])
    assert dataset.vocabulary.answers == ["cat", "2"]


def test_a_given_answer_list_keeps_its_order(tmp_path):
    with pytest.raises(VqaError, match="has none of the answers"):
        prepared(tmp_path, answers=write(tmp_path / "list.json", ["dog"]))
    dataset = prepared(tmp_path, answers=write(tmp_path / "list.json", ["dog", "", "Two", "cat"]))
    assert dataset.vocabulary.answers == ["dog", "", "2", "cat"]
    assert dataset.split("train").answers[:, 0].tolist() == [3, 2, 3]


def test_one_table_with_a_split_column_and_its_summary(tmp_path, capsys):
    rows = [("train", "yes")] * 3 + [("train", "no"), ("val", "no"), ("val", "[/no]x")]
    lines = [f"{name};1;Is it {n}?;{answer};[b]is" for n, (name, answer) in enumerate(rows)]
    (table := tmp_path / "all.csv").write_text("\n".join(["Set;Bild;Frage;answer;type", *lines]))
    run(
        *("prepare", "--train", table, "--test", table, "--out", tmp_path / "out"),
        *("--train-where", "set=train", "--test-where", "set=val"),
        *("--columns", "image=Bild", "question=Frage"),
        *("--features", write_tsv(tmp_path / "features.tsv", [1])),
    )
    printed = " ".join(capsys.readouterr().out.split())
    assert "4 training and 2 test questions features of 1 images, 3 regions x 8" in printed
    assert "covers 66.7% of the test questions' words, and has an answer to 50.0%" in printed
    assert "[b]is 4 yes 75% 2 no 50% 75%" in printed


def test_image_keys():
    assert {
        image_key(name) for name in ["42", "val/COCO_val2014_000000000042.JPG", "0042.png"]
    } == {"42"}
    assert image_key("a\\Scan.1.PNG") == "a/scan.1" != image_key("b/scan.1.png")


def test_hdf5_names_match_bare_only_where_they_are_unique(tmp_path):
    names = ["a/1.jpg", "a/2.jpg", "b/2.jpg"]
    write_hdf5(tmp_path / "f.h5", names, [np.stack([regions_of(n) for n in range(3)])], "test")
    with pytest.raises(VqaError, match=r"missing images are 2\.jpg"):
        prepared(tmp_path, features=tmp_path / "f.h5")
    dataset = prepared(
        tmp_path, [flat(1), flat(2, image="b/2")], [flat(3, image="a/2")], tmp_path / "f.h5"
    )
    assert dataset.split("train").image.tolist() == [0, 2]


def test_images_with_different_region_counts(tmp_path):
    features = [
        write_tsv(tmp_path / "a.tsv", [1], count=5),
        write_tsv(tmp_path / "b.tsv", [2, 2], count=2),
    ]
    dataset = prepared(tmp_path, features=features)
    batch = loader_of(dataset).batch(np.arange(2))
    assert batch.region_counts.tolist() == [5, 2]
    assert torch.equal(batch.features[1, :2], torch.tensor(regions_of(2, 2)).half())


def test_glove(tmp_path):
    glove = tmp_path / "glove.txt"
    glove.write_text("3 2\nthe 9 9\ncat 1 -2\n\nis this 5 5\nis .5 4e-1\r\n")
    dataset = prepared(tmp_path, glove=glove)
    vectors = dict(zip(dataset.vocabulary.words, dataset.word_vectors.tolist(), strict=True))
    assert vectors["cat"] == [1, -2] and vectors["is"] == pytest.approx([0.5, 0.4])
    assert np.isnan(vectors["what"]).all()


GOOD_LINE = tsv_line(1, regions_of(1))
FAULTS = [
    ("train.json", None, "train.json: No such file"),
    ("train.json", "", "train.json holds no records"),
    ("train.json", json.dumps(TRAIN)[:-20], "train.json: Input data was truncated"),
    ("train.json", "[]", "train.json holds no records"),
    ("train.json", "[" * 100_000, "train.json: its values are nested too deeply"),
    ("train.json", '{"a": 1}', "neither a list of records"),
    ("train.json", [flat(1), 5], "train.json, record 2: it is of type int"),
    ("train.json", [flat(1), flat(1)], "record 2: question id 1 is used twice"),
    ("train.json", [flat(1, answer=None)], "1 questions have no answers (ids 1)"),
    ("train.json", [flat(1, answer=" ")], "1 questions have no answers (ids 1)"),
    ("train.json", [flat(1, answer=[["x"]])], 'record 1: "answer" is a list'),
    ("train.json", [flat(1, answer=["x"] * 101)], "101 answers"),
    ("train.json", [flat(1, question="x" * 10_001)], "longer than 10,000 characters"),
    ("train.json", [annotation(5, ["x"])], "annotations have no question (ids 5)"),
    ("train.json", [{"question": "What?", "answer": "x"}], "record 1: it names no image"),
    (
        "train.json",
        [flat(1), flat(2, image=77)],
        "no features, such as question 2. The missing images are 77.jpg",
    ),
    (
        "train.json",
        [{"question_id": 5, "image_id": 2, "question": "What?"}, annotation(5, ["x"])],
        "different images for ids 5",
    ),
    ("train.json", TEST, "every training question is also a test question"),
    ("features.tsv", None, "features.tsv: No such file"),
    ("features.tsv", "", "hold no images"),
    (
        "features.tsv",
        GOOD_LINE + tsv_line(2, regions_of(2))[:-9],
        "features.tsv, line 2: the row is truncated",
    ),
    ("features.tsv", GOOD_LINE + "2\t640\r\n", "line 2: 2 tab-separated columns"),
    (
        "features.tsv",
        GOOD_LINE + tsv_line(2, regions_of(2, width=4)),
        "line 2: image 2 has features of width 4",
    ),
    (
        "features.tsv",
        GOOD_LINE + tsv_line(1, regions_of(2)),
        "line 2: image 1 has other features at",
    ),
    ("features.tsv", tsv_line(1, np.full((3, 8), np.nan)), "not finite"),
    ("features.tsv", tsv_line(1, np.full((3, 8), -1e5)), "beyond float16's range"),
    ("features.tsv", tsv_line(1, np.zeros((3, 8))), "all-zero"),
    ("features.tsv", tsv_line(1, np.ones((1001, 8))), "1,001 regions"),
    (
        "glove.txt",
        "the 1 2\ncat 1\n",
        "glove.txt, line 2: 'cat' is not followed by 2 finite numbers",
    ),
    ("glove.txt", "zebra 1 2\n", "none of the dataset's words"),
]


@pytest.mark.parametrize(("name", "content", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_named_and_nothing_is_written(tmp_path, capsys, name, content, message):
    train, test = write(tmp_path / "train.json", TRAIN), write(tmp_path / "test.json", TEST)
    features, glove = write_tsv(tmp_path / "features.tsv", [1, 2]), tmp_path / "glove.txt"
    glove.write_text("cat 1 2\n")
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
    before = set(tmp_path.iterdir())
    files = ["--train", train, "--test", test, "--features", features, "--glove", glove]
    assert message in fails(capsys, "prepare", *files, "--out", tmp_path / "out")
    assert set(tmp_path.iterdir()) == before


def test_an_existing_dataset_is_never_replaced(tmp_path):
    before = contents(prepared(tmp_path))
    with pytest.raises(VqaError, match="already exists"):
        prepared(tmp_path, [flat(8)])
    assert contents(Dataset(tmp_path / "out")) == before


def test_a_newer_format_is_refused(tmp_path):
    write(prepared(tmp_path).folder / "dataset.json", {"format_version": 3})
    with pytest.raises(VqaError, match="format version 3"):
        Dataset(tmp_path / "out")
