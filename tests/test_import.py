"""Importing the research code's checkpoints."""

import json
import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.samples import fails, flat, run, write, write_tsv
from vqafast.checkpoint import load_checkpoint
from vqafast.data.batches import Batch
from vqafast.data.prepare import prepare
from vqafast.evaluation.evaluate import evaluate
from vqafast.importing.run import import_checkpoint
from vqafast.reporting.report import report
from vqafast.training.train import train


def dump(path, value):
    path.write_bytes(pickle.dumps(value, protocol=0))
    return path


def numbered(items):
    return {item: index for index, item in enumerate(items)}


def as_hengyuan(state):
    """Under DataParallel, and with the scalars of an early torch."""
    return OrderedDict((f"module.{key}", torch.atleast_1d(state[key])) for key in state)


def as_lmh(state):
    extras = "bias_lin.weight", "debias_loss_fn.bias_lin.bias", "debias_loss_fn.smooth_param"
    return state | {key: torch.ones(1) for key in extras}


def as_rmlvqa(state, head):
    return {
        "epoch": 30,
        "best_val_score": torch.tensor(0.6),
        "model_state": {key.replace("classifier.", "weight."): state[key] for key in state},
        "optim_state": torch.optim.Adamax([head]).state_dict(),
        "loss_state": OrderedDict(),
        "margin_model_state": {"weight": head},
    }


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """As in VQA, a question's opening tells what kind of answer it takes."""
    folder, records = tmp_path_factory.mktemp("dataset"), []
    for key in range(400):
        thing, number = key % 20, key // 20
        text, answer = [
            (f"What is on thing{thing}?", f"answer{thing}"),
            (f"Is the thing{thing} wet?", ["yes", "no"][thing % 2]),
            (f"Is the thing{thing}?", ["no", "yes"][thing % 2]),
        ][number % 3]
        records.append(flat(key, text, answer, image=key % 30))
    prepare(
        write(folder / "train.json", records[60:]),
        write(folder / "test.json", records[:60]),
        write_tsv(folder / "features.tsv", range(30)),
        folder / "dataset",
    )
    return folder / "dataset"


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    settings = {"epochs": 20, "batch_size": 32, "hidden": 32, "embedding_width": 16}
    for method in ("updn", "rmlvqa"):
        train(dataset, method, folder / method, learning_rate=0.01, **settings)
    return folder


def research_files(folder, source, layout):
    """The run `source` as the research code keeps it, with its words in another order."""
    model = load_checkpoint(source)[0]
    words, state = model.vocabulary.words[::-1], dict(model.backbone.state_dict())
    state["w_emb.emb.weight"] = state["w_emb.emb.weight"].flip(0).roll(-1, 0)
    if layout is as_rmlvqa:
        torch.save(as_rmlvqa(state, model.spherical_head.weight), folder / "model.pth")
        dictionary = write(folder / "dictionary.json", [numbered(words), words])
        answers = write(
            folder / "ans2label.json", dict(sorted(numbered(model.vocabulary.answers).items()))
        )
    else:
        torch.save(layout(state), folder / "model.pth", _use_new_zipfile_serialization=False)
        dictionary = dump(folder / "dictionary.pkl", [numbered(words), words])
        answers = dump(folder / "label2ans.pkl", model.vocabulary.answers)
    return folder / "model.pth", dictionary, answers


def command(checkpoint, dictionary, answers):
    out = checkpoint.parent / "run"
    return "import", checkpoint, "--dictionary", dictionary, "--answers", answers, "--out", out


def test_the_authors_model_gives_the_authors_outputs(shared, tmp_path):
    golden = {key: torch.tensor(x) for key, x in np.load(shared / "golden/updn.npz").items()}
    state = {key.removeprefix("state."): golden[key] for key in golden if key.startswith("state.")}
    words, head = [f"w{index}" for index in range(40)], torch.randn(37, 32)
    torch.save(as_rmlvqa(state, head), tmp_path / "model.pth")
    dictionary = write(tmp_path / "dictionary.json", [numbered(words), words])
    run(*command(tmp_path / "model.pth", dictionary, write(tmp_path / "a.json", ["", *words[:36]])))

    model, rows = load_checkpoint(tmp_path / "run")[0], torch.arange(12)
    batch = Batch(golden["features"].float(), None, rows, golden["tokens"], 0 * rows)
    encoding = model.encode(batch)
    for name in ("question", "attention", "pooled", "joint", "logits"):
        torch.testing.assert_close(getattr(encoding, name), golden[name].float())
    unit = torch.nn.functional.normalize
    cosine, logits = unit(golden["joint"].float()) @ unit(head).T, golden["logits"].float()
    blend = (unit(cosine).softmax(1) + (unit(logits) / 0.2).softmax(1)) / 2
    torch.testing.assert_close(model.scores(batch), blend)


@pytest.mark.parametrize(
    ("method", "layout"), [("updn", as_hengyuan), ("updn", as_lmh), ("rmlvqa", as_rmlvqa)]
)
def test_an_imported_run_answers_as_its_source(trained, dataset, tmp_path, capsys, method, layout):
    import_checkpoint(*research_files(tmp_path, trained / method, layout), tmp_path / "run")
    assert "warning" not in capsys.readouterr().err
    answers = evaluate(tmp_path / "run", dataset, out=tmp_path / "scored", precision="fp32").answers
    assert answers == evaluate(trained / method, precision="fp32").answers
    assert len(set(answers.values())) > 3
    assert report([trained / method, tmp_path / "scored"]).table.lines[-1].name == "scored"


def test_answers_in_another_order_are_noticed(trained, tmp_path, capsys):
    checkpoint, dictionary, answers = research_files(tmp_path, trained / "updn", as_lmh)
    dump(answers, sorted(pickle.loads(answers.read_bytes())))
    run(*command(checkpoint, dictionary, answers))
    assert "not in the order" in capsys.readouterr().err


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(trained, tmp_path, capsys):
    checkpoint, dictionary, answers = research_files(tmp_path, trained / "updn", as_lmh)
    torch.save({"model_state": Touch(tmp_path / "ran")}, checkpoint)
    assert "could run code" in fails(capsys, *command(checkpoint, dictionary, answers))
    dump(answers, Touch(tmp_path / "ran"))
    assert "label2ans.pkl" in fails(capsys, *command(checkpoint, dictionary, answers))
    assert not (tmp_path / "ran").exists()


def test_files_that_do_not_belong_together_are_refused(trained, tmp_path, capsys):
    checkpoint, dictionary, answers = research_files(tmp_path, trained / "updn", as_lmh)
    few = write(tmp_path / "few.json", ["yes", "no"])
    assert "few.json has 2 answers" in fails(capsys, *command(checkpoint, dictionary, few))
    assert "not the research code's dictionary" in fails(capsys, *command(checkpoint, few, answers))
    few.write_text(json.dumps([{"a": 1, "b": 0}, ["a", "b"]]))
    assert "differently" in fails(capsys, *command(checkpoint, few, answers))

    state, arguments = torch.load(checkpoint), command(checkpoint, dictionary, answers)
    bias = "q_net.main.0.bias"
    for changed, cause in [
        (state | {"vision_lin.weight": torch.ones(2)}, "also has vision_lin.weight"),
        ({key: state[key] for key in state if key != bias}, f"lacks {bias}"),
        (state | {bias: torch.ones(3)}, f"another shape for {bias}"),
        (state | {bias: state[bias] / 0}, "not finite"),
        ({"net": state}, "it has net"),
    ]:
        torch.save(changed, checkpoint)
        assert cause in fails(capsys, *arguments)
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    assert "damaged" in fails(capsys, *arguments)
    assert not (tmp_path / "run").exists()
