"""Answering questions that are in no prepared dataset."""

import json

import numpy as np
import pytest
import torch

from tests.samples import fails, flat, run, write, write_tsv
from vqafast.data.prepare import prepare
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import Evaluation
from vqafast.prediction import Predictor
from vqafast.training.train import train

SMALL = {"epochs": 4, "batch_size": 32, "hidden": 32, "embedding_width": 16, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def runs(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for method in ("updn", "dcce"):
        train(scenes, method, folder / method, precision="fp32", **SMALL)
    encoder = {"backbone": "skip-thoughts", "encoder_width": 32, "word_attention_width": 8}
    train(scenes, "dcce", folder / "skip-thoughts", precision="fp32", **encoder, **SMALL)
    return folder


@pytest.fixture
def files(scenes):
    """The test questions, which come without their answers, and the features."""
    folder = scenes.parent / "files"
    return folder / "scenes_test_questions.json", folder / "scenes_features.tsv"


def asking(run_folder, picture, question, *more):
    return "predict", run_folder, "--image", picture, "--question", question, *more


@pytest.mark.parametrize("prepared", [False, True])
def test_the_results_file_is_the_runs_own(runs, scenes, files, tmp_path, capsys, prepared):
    questions, features = files
    command = "predict", runs / "dcce", "--questions", questions, "--precision", "fp32"
    command += "--features", scenes if prepared else features, "--out", tmp_path / "results.json"
    run(*command)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results == json.loads((runs / "dcce/results.json").read_text())
    assert len({result["answer"] for result in results}) > 3
    assert "already exists" in fails(capsys, *command)
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_a_table_with_columns_of_its_own(runs, scenes, tmp_path):
    table = tmp_path / "questions.csv"
    table.write_text("Nr;Bild;Frage\n7;60;Is the cup wet?\n9;61;Wo ist das?\n")
    columns = {"id": "Nr", "image": "Bild", "question": "Frage"}
    assert list(Predictor(runs / "updn").answer_file(table, scenes, columns=columns)) == [7, 9]


@pytest.mark.parametrize("name", ["dcce", "skip-thoughts"])
def test_one_question_gets_the_answer_that_the_file_gets(runs, scenes, files, name):
    predictor = Predictor(runs / name, precision="fp32")
    answers = predictor.answer_file(files[0], scenes)
    assert answers == Evaluation.read(runs / name).answers
    for one in json.loads(files[0].read_text())[:12]:
        prediction = predictor.ask(f"{one['image_id']}.jpg", one["question"], features=scenes)
        assert prediction.answer == answers[one["question_id"]]
        scores = [candidate.score for candidate in prediction.candidates]
        assert len(scores) == 5 and scores == sorted(scores, reverse=True)
        for _, score, effects in prediction.candidates:
            gap = effects["total effect"] - effects["direct effect"]
            assert score == pytest.approx(gap, abs=1e-5)
        assert prediction.attention.sum() == pytest.approx(1)
        np.testing.assert_allclose(prediction.boxes[1], [0.25, 0, 0.5, 1])


def test_the_command_shows_effects_and_names_unknown_words(runs, scenes, capsys):
    question = "What color is the Zebra " + 9 * "the " + "exactly?"
    run(*asking(runs / "dcce", "60.jpg", question, "--features", scenes))
    shown = capsys.readouterr()
    assert "total effect" in shown.out and "direct effect" in shown.out
    assert "does not know these words: zebra\n" in shown.err
    assert "cut short, before: exactly" in shown.err
    run(*asking(runs / "updn", "60.jpg", "Wo?", "--features", scenes, "--json", "--top", 2))
    described = json.loads(capsys.readouterr().out)
    assert [one["effects"] for one in described["answers"]] == [{}, {}]
    assert (described["unknown_words"], described["question_type"]) == (["wo"], "none of the above")


def test_the_picture_is_lit_where_the_model_attends(runs, scenes, tmp_path):
    image = pytest.importorskip("PIL.Image")
    image.new("RGB", (800, 200), "white").save(tmp_path / "60.png")
    prediction = Predictor(runs / "updn").ask(tmp_path / "60.png", "Where?", features=scenes)
    prediction.draw(tmp_path / "attention.png")
    drawn = np.asarray(image.open(tmp_path / "attention.png"))
    light = drawn[120, 96::192, 2] / 255
    expected = 0.4 + 0.6 * prediction.attention / prediction.attention.max()
    np.testing.assert_allclose(light, expected, atol=0.005)
    with pytest.raises(VqaError, match="already exists"):
        prediction.draw(tmp_path / "60.png")
    with pytest.raises(VqaError, match=r"\.png or \.jpg"):
        prediction.draw(tmp_path / "attention.txt")


def test_a_new_picture_is_extracted_as_the_runs_were(tmp_path, monkeypatch, capsys):
    timm, image = pytest.importorskip("timm"), pytest.importorskip("PIL.Image")
    create = timm.create_model

    def untrained(name, pretrained, **options):
        torch.manual_seed(0)
        return create(name, **options)

    monkeypatch.setattr(timm, "create_model", untrained)
    for key, pixels in enumerate(np.random.default_rng(0).integers(256, size=(2, 40, 60, 3))):
        image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"{key}.jpg")
    features = tmp_path / "features.h5"
    run("extract", tmp_path, "--model", "resnet18", "--out", features)
    records = [flat(key, answer=f"a{key % 3}", image=key % 2) for key in range(8)]
    splits = write(tmp_path / "train.json", records[2:]), write(tmp_path / "test.json", records[:2])
    prepare(*splits, features, tmp_path / "dataset")
    train(tmp_path / "dataset", "updn", tmp_path / "run", validation=0, **SMALL)

    predictor = Predictor(tmp_path / "run", precision="fp32")
    fresh, stored = (
        predictor.ask(tmp_path / "1.jpg", "What is it?", features=given)
        for given in (None, features)
    )
    np.testing.assert_allclose(fresh.attention, stored.attention, atol=1e-4)
    np.testing.assert_allclose(fresh.boxes, stored.boxes, atol=1e-6)
    assert fresh.candidates[0].score == pytest.approx(stored.candidates[0].score, abs=1e-2)

    command = asking(tmp_path / "run", tmp_path / "1.jpg", "What is it?")
    assert "not resnet50's" in fails(capsys, *command, "--extractor", "resnet50")
    other = write_tsv(tmp_path / "other.tsv", [1], width=512)
    assert "trained on resnet18's features" in fails(capsys, *command, "--features", other)


def test_features_that_the_run_cannot_use(runs, scenes, files, tmp_path, capsys):
    command = asking(runs / "updn", "0.jpg", "Where is the cup?")
    assert "Give --features" in fails(capsys, *command)
    narrow = write_tsv(tmp_path / "narrow.tsv", [0])
    assert "are 8 wide" in fails(capsys, *command, "--features", narrow)
    run(*command, "--features", write_tsv(tmp_path / "other.tsv", [0], width=64))
    assert "trained on other features for the images 0" in capsys.readouterr().err

    out = "--out", tmp_path / "out/results.json"
    message = fails(capsys, *command[:2], "--questions", files[0], "--features", narrow, *out)
    assert "missing images are 60" in message
    assert "either --questions" in fails(capsys, *command[:2], "--questions", files[0], *out)
    assert "no words" in fails(capsys, *asking(runs / "updn", "0", "?", "--features", scenes))
    assert not any(tmp_path.glob("out/*"))
