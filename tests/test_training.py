"""The methods, the trainer, checkpoints and the commands over them."""

import json

import numpy as np
import pytest
import torch

from tests.samples import fails, flat, loader_of, run, write, write_tsv
from vqafast.checkpoint import load_checkpoint
from vqafast.data.batches import Labels
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import evaluate
from vqafast.evaluation.score import score
from vqafast.methods import METHODS
from vqafast.methods.dcce import DCCERecipe, draw_answers
from vqafast.methods.mscd import MSCD, MSCDRecipe
from vqafast.training.train import train

SMALL = {"epochs": 3, "batch_size": 64, "hidden": 16, "embedding_width": 8}
every_method = pytest.mark.parametrize("method", METHODS)


def read(path):
    return json.loads(path.read_text())


def curve(folder):
    return [epoch["total"] for epoch in read(folder / "losses.json")]


@every_method
def test_a_run_holds_what_evaluate_and_score_find_again(scenes, tmp_path, method):
    trained = train(scenes, method, tmp_path / "run", **SMALL)
    metrics = read(tmp_path / "run/metrics.json")
    assert metrics["test"].keys() == {"overall", "perAnswerType", "perQuestionType"}
    assert evaluate(tmp_path / "run").answers == trained.answers
    annotations = scenes.parent / "files/scenes_test_annotations.json"
    assert score(annotations, tmp_path / "run/results.json") == metrics["test"]
    model, origin = load_checkpoint(tmp_path / "run")
    assert (model.vocabulary, model.recipe.hidden, origin.method) == (
        Dataset(scenes).vocabulary,
        16,
        method,
    )


@every_method
def test_fused_and_reference_follow_the_same_curve(scenes, tmp_path, method):
    for fused in (True, False):
        train(scenes, method, tmp_path / str(fused), fused=fused, precision="fp32", **SMALL)
    assert curve(tmp_path / "True") == pytest.approx(curve(tmp_path / "False"), rel=1e-4)


@every_method
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_follows_float32(scenes, tmp_path, method, precision):
    for name in (precision, "fp32"):
        train(scenes, method, tmp_path / name, precision=name, **SMALL | {"learning_rate": 1e-4})
    assert curve(tmp_path / precision) == pytest.approx(curve(tmp_path / "fp32"), rel=0.02)


def test_the_seed_decides_the_run(scenes, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        train(scenes, "mscd", tmp_path / name, seed=seed, device="cpu", **SMALL)
    a, b, c = (load_checkpoint(tmp_path / name)[0].state_dict() for name in "abc")
    torch.testing.assert_close(a, b, rtol=0, atol=0)
    assert not torch.equal(a["spherical_head.weight"], c["spherical_head.weight"])


@pytest.mark.parametrize("shortcut", ["tie", "nie", "off"])
@pytest.mark.parametrize("distribution", ["tie", "nie", "off"])
def test_dcce_logs_the_terms_of_its_branches(scenes, tmp_path, shortcut, distribution):
    train(
        scenes,
        "dcce",
        tmp_path / "run",
        shortcut=shortcut,
        distribution=distribution,
        **SMALL | {"epochs": 1},
    )
    terms = read(tmp_path / "run/losses.json")[0]
    assert (terms["shortcut"] > 0, terms["penalty"] > 0) == (
        shortcut != "off",
        distribution != "off",
    )
    assert (terms["vqa"] > 0) == (shortcut == distribution == "off")


def test_dcce_rate_schedule():
    rates = [DCCERecipe().rate_at(epoch) for epoch in (0, 3, 6, 13, 14, 16, 18, 21)]
    assert rates == pytest.approx(
        [1.5e-4, 3.75e-4, 6e-4, 6e-4, 1.5e-4, 6e-4 / 16, 6e-4 / 64, 6e-4 / 256]
    )
    assert DCCERecipe(epochs=44).rate_at(28) == pytest.approx(1.5e-4)


def test_dcce_draws_answers_in_proportion_to_votes():
    answers, votes = torch.tensor([[5, 7, 9, 0]]), torch.tensor([[1.0, 6, 3, 0]])
    drawn = draw_answers(Labels(answers.expand(20_000, -1), votes.expand(20_000, -1), None, None))
    assert (drawn.bincount() / 20_000).tolist() == pytest.approx(
        [0, 0, 0, 0, 0, 0.1, 0, 0.6, 0, 0.3], abs=0.01
    )


def test_mscd_counterexamples_equal_encoding_the_shuffled_batches(scenes):
    data, rows = Dataset(scenes), np.arange(12)
    model = MSCD(
        MSCDRecipe(hidden=16, embedding_width=8), data.vocabulary, data.features.width
    ).eval()
    loader = loader_of(data)
    batch, labels = loader.batch(rows).in_dtype(torch.float32), loader.labels(rows)
    model.start_epoch(7)
    assert model.losses(batch, labels)["counterexample"] == 0
    model.start_epoch(8)
    torch.manual_seed(3)
    actual = model.losses(batch, labels)["counterexample"]
    torch.manual_seed(3)
    images, best = batch.features[batch.image_index], labels.answers[rows, labels.scores.argmax(1)]
    pairings = [
        (images[torch.randperm(12)], batch.tokens),
        (images, batch.tokens[torch.randperm(12)]),
    ]
    expected = sum(model.backbone(*pair).logits.softmax(1)[rows, best].mean() for pair in pairings)
    torch.testing.assert_close(actual, expected)


def test_glove_starts_the_embedding_and_the_pad_stays_zero(tmp_path):
    (tmp_path / "glove.txt").write_text("what 0.5 -1 2\n")
    files = (
        write(tmp_path / "a.json", [flat(1), flat(2, answer="dog")]),
        write(tmp_path / "b.json", [flat(3)]),
    )
    prepare(
        *files, write_tsv(tmp_path / "f.tsv", [1]), tmp_path / "data", glove=tmp_path / "glove.txt"
    )
    train(tmp_path / "data", "mscd", tmp_path / "run", epochs=2, hidden=8)
    weight = load_checkpoint(tmp_path / "run")[0].backbone.embedding.weight
    assert weight[0].tolist() == pytest.approx([0.5, -1, 2], abs=0.01)
    assert weight[:-1].all() and not weight[-1].any()


def test_flags_go_over_the_config_file(scenes, tmp_path):
    (tmp_path / "c.toml").write_text("epochs = 9\nhidden = 8\nkl_weight = 0.05")
    run(
        "train",
        scenes,
        "--method",
        "MSCD",
        "--out",
        tmp_path / "run",
        "--config",
        tmp_path / "c.toml",
        "--epochs",
        1,
    )
    recipe = read(tmp_path / "run/config.json")["recipe"]
    assert (recipe["epochs"], recipe["hidden"], recipe["kl_weight"], recipe["scale"]) == (
        1,
        8,
        0.05,
        16,
    )


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        (
            "batch_size = 8",
            ["--learning-rate", "1e30"],
            "the loss is not finite at epoch 1, step 2",
        ),
        ("hidden = 8", ["--learning-rate", "1e30"], "after epoch 1, the model's answer scores"),
        ("hidden = 8", ["--set", "seed=3"], "seed is an option, not a recipe setting"),
        ("hidden = 8", ["--set", "penalty=hinge"], "Invalid enum value 'hinge' - at `$.penalty`"),
        ("hidden = 8", ["--set", "penalti=1"], "did you mean 'penalty'?"),
        ("hidden = 8", ["--validation", "5"], "--validation must lie between 0 and 0.5"),
        ("hidden = 8", ["--seeds", "3"], "several as in --seeds 0 1 2"),
        ("hidden = 8", ["--epochs", "0"], "Expected `int` >= 1 - at `$.epochs`"),
        ("hidden = 8", ["--device", "cuda:99"], "device cuda:99 is not available"),
        ("hiden = 8", [], "c.toml: unknown key 'hiden'; did you mean 'hidden'?"),
        ("hidden = ", [], "c.toml: Invalid value"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(scenes, tmp_path, capsys, config, flags, message):
    (tmp_path / "c.toml").write_text(config)
    command = [
        "train",
        scenes,
        "--method",
        "dcce",
        "--out",
        tmp_path / "run",
        "--config",
        tmp_path / "c.toml",
    ]
    assert message in fails(capsys, *command, *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["c.toml"]


def test_runs_are_protected(scenes, tmp_path):
    folder = tmp_path / "run"
    train(scenes, "updn", folder, **SMALL)
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(VqaError, match="already exists"):
        train(scenes, "dcce", folder, **SMALL)
    evaluate(folder, evaluator="2017")
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    (folder / "metrics.json").unlink()
    run("evaluate", folder)
    assert (folder / "metrics.json").read_bytes() == before["metrics.json"]

    files = write(tmp_path / "a.json", [flat(1)]), write(tmp_path / "b.json", [flat(2)])
    prepare(*files, write_tsv(tmp_path / "f.tsv", [1], width=64), tmp_path / "other")
    with pytest.raises(VqaError, match="was not trained on"):
        evaluate(folder, tmp_path / "other")
    (folder / "checkpoint.safetensors").write_bytes(before["checkpoint.safetensors"][:-9])
    with pytest.raises(VqaError, match="is damaged"):
        evaluate(folder)


def test_demo_debiases(tmp_path, capsys):
    run("demo", "--out", tmp_path)
    assert "synthetic" in capsys.readouterr().out
    overall = {
        name: read(tmp_path / name / "metrics.json")["test"]["overall"]
        for name in ("updn", "dcce", "mscd")
    }
    assert min(overall["dcce"], overall["mscd"]) >= overall["updn"] + 5
