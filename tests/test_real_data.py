"""The public files of VQA v2, VQA-CP v2, bottom-up attention and VQA-RAD."""

import base64
import json
import math
import zipfile

import numpy as np
import pytest

from tests.samples import flat, run, write, write_tsv
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.data.questions import read_examples


def test_vqa_v2_and_vqa_cp_v2(shared, tmp_path):
    train, test = (
        sorted((shared / "data" / name).iterdir()) for name in ("vqa2_sample", "vqacp2_excerpt")
    )
    images = {
        int(example.question.images[0])
        for files in (train, test)
        for example in read_examples(files)
    }
    features = write_tsv(tmp_path / "generated.tsv", images, count=1, width=4)
    summary = prepare(train, test, features, tmp_path / "out")
    assert (summary.training_questions + summary.repeated_in_test, summary.test_questions) == (
        57_038,
        4_750,
    )
    assert (summary.repeated_in_test, summary.question_types) == (394, 65)

    dataset = Dataset(tmp_path / "out")
    assert set(dataset.vocabulary.answers[:2]) == {"yes", "no"}
    texts = dataset.questions("train")
    guessed = dataset.vocabulary.type_ids(texts, [None] * len(texts))
    assert (guessed == dataset.split("train").question_type).mean() > 0.999


def test_bottom_up_tsv(shared, tmp_path):
    path = shared / "data/bottom_up/trainval_36.zip"
    with zipfile.ZipFile(path) as archive:
        rows = [
            line.split("\t") for line in archive.read(archive.namelist()[1]).decode().splitlines()
        ]
    records = [flat(index, image=row[0]) for index, row in enumerate(rows)]
    prepare(
        write(tmp_path / "a.json", records[1:]),
        write(tmp_path / "b.json", records[:1]),
        path,
        tmp_path / "out",
    )
    store = Dataset(tmp_path / "out").features
    expected = np.concatenate([np.frombuffer(base64.b64decode(row[5]), "<f4") for row in rows])
    assert store.values.shape == (360, 2048)
    np.testing.assert_array_equal(store.values.ravel(), expected.astype(np.float16))


@pytest.fixture(scope="module")
def rad_features(shared, tmp_path_factory):
    pytest.importorskip("timm")
    path = tmp_path_factory.mktemp("rad") / "features.h5"
    run("extract", shared / "data/vqa_rad/images", "--out", path)
    return path


@pytest.mark.parametrize(
    ("train", "test", "sizes"),
    [
        ("trainset.json", "testset.json", (3064, 451)),
        ("cp/train.json", "cp/test.json", (2330, 1185)),
    ],
)
def test_vqa_rad_from_pictures_to_accuracy(shared, rad_features, tmp_path, train, test, sizes):
    rad, glove = shared / "data/vqa_rad", shared / "data/vocab/glove.6B.300d.excerpt.txt"
    summary = prepare(rad / train, rad / test, rad_features, tmp_path / "data", glove=glove)
    assert (summary.training_questions, summary.test_questions, summary.images) == (*sizes, 315)
    assert Dataset(tmp_path / "data").features.values.shape == (315 * 36, 2048)
    (tmp_path / "small.toml").write_text("hidden = 32\nepochs = 2")
    for method in ("updn", "dcce", "mscd"):
        run(
            "train",
            tmp_path / "data",
            "--method",
            method,
            "--out",
            tmp_path / method,
            "--config",
            tmp_path / "small.toml",
        )
        accuracy = json.loads((tmp_path / method / "metrics.json").read_text())["test"]
        assert accuracy["perAnswerType"].keys() == {"CLOSED", "OPEN"}
        losses = json.loads((tmp_path / method / "losses.json").read_text())
        assert all(math.isfinite(epoch["total"]) for epoch in losses) and len(losses) == 2
