"""The skip-thoughts backbone: its formulas, its view of a dataset, and its published files."""

import json
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from tests.samples import annotation, fails, run, write, write_tsv
from tests.test_graph import captured
from tests.test_resume import outcome, stop_before_epoch
from vqafast import functional, reference
from vqafast.checkpoint import load_checkpoint
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.data.recoding import split_in, vocabulary_for
from vqafast.data.skip_thoughts import read_skip_thoughts
from vqafast.data.vocabulary import Vocabulary
from vqafast.devices import choose_hardware
from vqafast.errors import VqaError
from vqafast.evaluation.evaluate import evaluate
from vqafast.methods import METHODS
from vqafast.nn import SkipThoughtsEncoder
from vqafast.ops.gru.packing import pack
from vqafast.prediction.predictor import Predictor
from vqafast.training.job import make_plan, set_up
from vqafast.training.loop import fit
from vqafast.training.step import TrainingStep
from vqafast.training.train import train

INPUTS, WIDTH = 6, 10
SMALL = {
    "backbone": "skip-thoughts",
    "batch_size": 70,
    "hidden": 16,
    "embedding_width": INPUTS,
    "encoder_width": WIDTH,
    "word_attention_width": 8,
}
DICTIONARY = ["<eos>", "UNK", "what", "What", "is", "caf\xe9", "the"]


@pytest.fixture
def published(tmp_path):
    """As the real files: the table is a pickled array of vectors of two shapes."""
    folder, generator = tmp_path / "skip-thoughts", np.random.default_rng(0)
    folder.mkdir()
    (folder / "dictionary.txt").write_text("\n".join(DICTIONARY) + "\n", "utf-8")
    table = np.empty(len(DICTIONARY), object)
    for row in range(len(table)):
        table[row] = generator.standard_normal((1, INPUTS)[row % 2 :], np.float32)
    np.save(folder / "utable.npy", table, allow_pickle=True)
    arrays = {
        f"encoder_{letter}{suffix}": generator.standard_normal((*rows, gates * WIDTH), np.float32)
        for letter, rows in {"W": [INPUTS], "U": [WIDTH], "b": []}.items()
        for suffix, gates in {"": 2, "x": 1}.items()
    }
    np.savez(folder / "uni_skip.npz", Wemb=np.zeros((3, INPUTS)), **arrays)
    return folder, dict(zip(DICTIONARY, table, strict=True)), arrays


def test_the_published_files_give_the_published_encoder(scenes, published):
    folder, vectors, p = published
    settings = SMALL | {"skip_thoughts": folder}
    plan = make_plan(scenes, "dcce", None, settings)
    model = plan.job(choose_hardware("cpu", "fp32")).model.eval()
    texts = ["What is the unheard-of?", "is"]
    found = model.backbone.encode_questions(torch.tensor(model.vocabulary.encode(texts)), None)

    for words, question in zip([["what", "is", "the", "UNK", "UNK"], ["is"]], found, strict=True):
        state, states = np.zeros(WIDTH, np.float32), []
        for x in (vectors[word].ravel() for word in words):
            gates = 1 / (
                1 + np.exp(-(x @ p["encoder_W"] + p["encoder_b"] + state @ p["encoder_U"]))
            )
            reset, update = gates[:WIDTH], gates[WIDTH:]
            fresh = np.tanh(
                x @ p["encoder_Wx"] + p["encoder_bx"] + reset * (state @ p["encoder_Ux"])
            )
            states.append(state := update * state + (1 - update) * fresh)
        states = torch.from_numpy(np.stack(states))
        weights = model.backbone.encoder.attention(states).softmax(0)
        torch.testing.assert_close(question, (weights.T @ states).flatten())


def test_a_plain_table_and_windows_line_ends_read_alike(published):
    folder, vectors, _ = published
    words = ["caf\xe9", "absent", "what"]
    pickled = read_skip_thoughts(folder, words, INPUTS, WIDTH).vectors
    np.save(folder / "utable.npy", np.stack([vector.ravel() for vector in vectors.values()]))
    (folder / "dictionary.txt").write_text("\r\n".join([*DICTIONARY, "", ""]), "utf-8", newline="")
    expected = [vectors[word].ravel() for word in ("caf\xe9", "UNK", "what", "UNK")]
    np.testing.assert_array_equal(pickled, expected)
    np.testing.assert_array_equal(read_skip_thoughts(folder, words, INPUTS, WIDTH)[0], expected)


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["utable.npy", "uni_skip.npz", "uni_skip.npz.pkl"])
def test_no_code_in_the_files_is_run(published, tmp_path, name):
    folder, objects = published[0], np.array([MakesAFile(tmp_path / "ran")] * len(DICTIONARY))
    if name == "utable.npy":
        np.save(folder / name, objects)
    elif name == "uni_skip.npz":
        np.savez(folder / name, encoder_W=objects)
    else:
        (folder / name.removesuffix(".pkl")).write_bytes(pickle.dumps(objects))
    with pytest.raises(VqaError, match=name.removesuffix(".pkl")):
        read_skip_thoughts(folder, ["what"], INPUTS, WIDTH)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["dictionary.txt", "utable.npy", "uni_skip.npz"])
@pytest.mark.parametrize("share", [None, 0, 0.1, 0.6])
def test_a_missing_or_cut_file_is_named(published, name, share):
    path = published[0] / name
    content = path.read_bytes()
    path.unlink()
    if share is not None:
        path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(VqaError, match=name):
        read_skip_thoughts(published[0], ["what"], INPUTS, WIDTH)


def test_the_command_explains_settings_that_do_not_fit(scenes, published, tmp_path, capsys):
    command = ["train", scenes, "--method", "dcce", "--out", tmp_path / "run"]
    command += ["--skip-thoughts", published[0]]
    assert "needs --backbone skip-thoughts" in fails(capsys, *command)
    message = fails(capsys, *command, "--backbone", "skip-thoughts", "--set", "encoder_width=4")
    assert "encoder_W has the shape [6, 20]" in message
    assert not (tmp_path / "run").exists()


def test_dcce_on_it_is_the_authors_configuration(scenes):
    plan = make_plan(scenes, "dcce", None, {"backbone": "Skip-Thoughts"})
    recipe, words = plan.recipe, [str(index) for index in range(3000)]
    assert (recipe.epochs, recipe.batch_size, recipe.top_answers) == (22, 256, 3000)
    assert (recipe.encoder_dropout, recipe.attention_dropout) == (0.25, 0.2)
    with torch.device("meta"):
        model = plan.method(recipe, Vocabulary(words[:9], words, ["a"], "skip-thoughts"), 2048)
    matrices = [tuple(p.shape) for p in model.parameters() if p.dim() == 2]
    assert matrices == [
        *[(11, 620), (7200, 620), (7200, 2400), (512, 2400), (2, 512)],
        *[(2048, 2048), (2048, 4800), (1, 2048), (2048, 4800), (2048, 2048)],
        *[(1024, 2048), (1024, 1024), (3000, 1024)],
        *[(1024, 4800), (1024, 1024), (3000, 1024), (3000, 3000), (1, 2048)],
    ]


def test_a_methods_own_default_goes_over_the_backbones():
    recipes = {name: METHODS[name].recipe_type_on("skip-thoughts")() for name in ("dcce", "adavqa")}
    assert [recipe.classifier_dropout for recipe in recipes.values()] == [0, 0.5]


def test_its_words_and_answers_come_from_the_training_questions(tmp_path):
    votes = [["red"] * 3 + ["Two"], ["two"] * 4, ["2"] * 3 + ["rare"], ["Red"] * 4, ["blue"] * 4]
    votes += [["two"] * 4, ["green"] * 4]
    texts = ["What's the T-shirt's colour/size?", "very " * 19 + "long", *["Is it?"] * 4, "New?"]
    records = [
        annotation(number, answers) | {"question": text}
        for number, (answers, text) in enumerate(zip(votes, texts, strict=True))
    ]
    files = write(tmp_path / "a.json", records[:-1]), write(tmp_path / "b.json", records[-1:])
    prepare(*files, write_tsv(tmp_path / "f.tsv", [1]), tmp_path / "data", min_answer_count=3)
    data = Dataset(tmp_path / "data")
    vocabulary = vocabulary_for(data, "skip-thoughts", 2)
    assert (data.vocabulary.answers, vocabulary.answers) == (["2"], ["2", "red"])
    assert vocabulary_for(data, "glove", 3000).answers == ["2", "red", "blue"]
    assert vocabulary.words[:6] == ["whats", "the", "t", "shirts", "colour", "size"]
    split = split_in(vocabulary, data, "train")
    assert split.tokens[0].tolist() == [1, 2, 3, 4, 5, 6] + [0] * 14
    assert split.votes.tolist() == [[1, 3], [4, 0], [3, 0], [4, 0], [0, 0], [4, 0]]
    unknown = [[len(vocabulary.words) + 1]]
    assert split_in(vocabulary, data, "test").tokens.tolist() == unknown
    assert vocabulary.encode(["?"]).tolist() == unknown


@pytest.mark.parametrize("forms", [functional, reference])
def test_without_dropout_it_is_torchs_gru(forms):
    gru = nn.GRU(INPUTS, WIDTH)
    nn.init.zeros_(gru.bias_hh_l0)
    packed = nn.utils.rnn.pack_sequence([torch.randn(length, INPUTS) for length in (5, 3, 3, 1)])
    weights = gru.weight_ih_l0, gru.weight_hh_l0, gru.bias_ih_l0
    found = forms.packed_gru(packed.data, packed.batch_sizes.tolist(), *weights)
    torch.testing.assert_close(found, gru(packed)[0].data)
    with pytest.raises(ValueError, match="step_sizes"):
        forms.packed_gru(packed.data, [4, 3, 5], *weights)


def test_a_sequence_keeps_six_different_masks():
    """A weight's column gets no gradient where its gate's mask drops that column at every step."""
    width = 400
    weights = [(torch.randn(3 * width, width) / 20).requires_grad_() for _ in range(2)]
    states = functional.packed_gru(
        torch.randn(4, width), [1] * 4, *weights, torch.zeros(3 * width), dropout=0.25
    )
    gradients = torch.cat(torch.autograd.grad(states.sum(), weights))
    dropped = (gradients.view(6, width, width) == 0).all(1).float()
    assert dropped.mean(1).tolist() == pytest.approx([0.25] * 6, abs=0.07)
    assert (torch.corrcoef(dropped) - torch.eye(6)).abs().max() < 0.2


def test_pads_are_skipped_and_change_nothing():
    encoder, embedding = SkipThoughtsEncoder(INPUTS, WIDTH, 8), nn.Embedding(9, INPUTS, 0)
    tokens = torch.tensor([[1, 2, 0, 0, 0], [3, 4, 5, 6, 0], [7, 0, 0, 0, 0]])
    assert pack(tokens).words.tolist() == [3, 1, 7, 4, 2, 5, 6]
    results = []
    for packing in (None, pack(tokens, [3] * 5)):
        torch.manual_seed(1)
        question = encoder(tokens, embedding, packing)
        leaves = [embedding.weight, *encoder.parameters()]
        results.append([question, *torch.autograd.grad(question.square().sum(), leaves)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_on_it_and_can_be_captured(scenes, method):
    curves, replays = [], []
    for wrap in (lambda step: captured(step, replays), lambda step: step):
        job = set_up(
            scenes, method, choose_hardware("auto", "fp32"), settings=SMALL | {"epochs": 2}
        )
        history = fit(job, wrap(TrainingStep(job.model, job.hardware)))
        curves.append([epoch.losses["total"] for epoch in history])
    assert replays
    assert curves[0] == pytest.approx(curves[1], rel=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_run_resumes_evaluates_predicts_and_reports(scenes, published, tmp_path, precision):
    options = SMALL | {"epochs": 3, "skip_thoughts": published[0], "top_answers": 5}
    options |= {"device": "cpu", "test_each_epoch": True, "precision": precision}
    trained = train(scenes, "mscd", tmp_path / "unbroken", **options)
    stop_before_epoch(3, scenes, "mscd", tmp_path / "run", **options)
    published[0].rename(tmp_path / "moved")
    train(scenes, "mscd", tmp_path / "run", resume=True, **options)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "unbroken")

    assert evaluate(tmp_path / "run", device="cpu", precision=precision) == trained
    predictor = Predictor(tmp_path / "run", device="cpu", precision=precision)
    questions = scenes.parent / "files/scenes_test_questions.json"
    assert predictor.answer_file(questions, scenes) == trained.answers
    assert len(load_checkpoint(tmp_path / "run")[0].vocabulary.answers) == 5
    assert (
        json.loads((tmp_path / "run/config.json").read_text())["recipe"]["encoder_width"] == WIDTH
    )
    run("report", tmp_path / "run", "--out", tmp_path / "report")
    assert any((tmp_path / "report").iterdir())
