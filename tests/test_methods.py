"""The comparison methods' losses and read-outs, against their authors' numbers and formulas."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vqafast import reference
from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.devices import choose_hardware
from vqafast.methods import method_named
from vqafast.models import Encoding
from vqafast.nn import use_reference
from vqafast.training.step import TrainingStep

QUESTIONS, ANSWERS, TYPES = 12, 37, 5
WORDS = [f"w{index}" for index in range(ANSWERS)]
# The heads whose outputs the authors' numbers take as given.
HEADS = {
    "question_logits": "question_branch",
    "question_head_logits": "question_head",
    "vision_logits": "vision_branch",
    "vision_head_logits": "vision_head",
    "gate": "gate",
}


def model_of(name, **settings):
    method = method_named(name)
    recipe = method.recipe_type(hidden=16, embedding_width=8, **settings)
    return method(recipe, Vocabulary(WORDS, WORDS, WORDS[:TYPES]), 6)


def batch_of(question_type=None, dtype=torch.float32):
    if question_type is None:
        question_type = torch.randint(TYPES, (QUESTIONS,))
    features, tokens = torch.rand(QUESTIONS, 3, 6, dtype=dtype), torch.randint(30, (QUESTIONS, 4))
    return Batch(features, None, torch.arange(QUESTIONS), tokens, question_type)


def labels_of(target):
    """From class ids or dense scores, with pads."""
    dense = target if target.dim() == 2 else F.one_hot(target, ANSWERS).float()
    scores, answers = dense.topk(int((dense > 0).sum(1).max()) + 1, 1)
    return Labels(answers * (scores > 0), scores, scores, torch.full((QUESTIONS,), 10))


def random_scores():
    dense = 0.3 * torch.randint(1, 3, (QUESTIONS, ANSWERS)) * (torch.rand(QUESTIONS, ANSWERS) < 0.1)
    return dense.scatter(1, torch.randint(4, (QUESTIONS, 1)), 1.0)


@pytest.mark.parametrize("fused", [False, True], ids=["reference", "fused"])
@pytest.mark.parametrize(
    ("file", "name", "settings"),
    [
        ("rubi", "rubi", {}),
        ("lmh", "lmh", {}),
        ("cfvqa_sum", "cfvqa", {}),
        ("cfvqa_harmonic", "cfvqa", {"fusion": "harmonic"}),
        ("pwvqa", "pwvqa", {}),
        ("gge_dq_tog", "gge", {}),
        ("adavqa", "adavqa", {}),
    ],
)
def test_the_authors_numbers(shared, file, name, settings, fused):
    dtype, tolerance = (torch.float32, 1e-4) if fused else (torch.float64, 1e-6)
    arrays = dict(np.load(shared / "golden" / f"{file}.npz"))
    given = {key: torch.from_numpy(array) for key, array in arrays.items()}
    given = {key: x.to(dtype) if x.is_floating_point() else x for key, x in given.items()}
    model = model_of(name, **settings).to(dtype)
    use_reference(model, not fused)
    own = model.state_dict(keep_vars=True)
    model.load_state_dict({key: given[key] for key in own.keys() & given.keys()}, strict=False)
    leaves = {key: own.get(key, given[key]) for key in given if f"grad_{key}" in given}
    for key, leaf in leaves.items():
        leaf.requires_grad_()
        if key in HEADS:
            getattr(model, HEADS[key]).forward = lambda _, x=leaf: x.view(QUESTIONS, -1)
    unused = torch.zeros(QUESTIONS, 16, dtype=dtype)
    logits = leaves["cosine" if name == "adavqa" else "vqa_logits"]
    model.encode = lambda _: Encoding(unused, unused, unused, unused, logits)
    batch = batch_of(given.get("question_type"), dtype)

    found = {"loss": model.losses(batch, labels_of(given["target"]))["total"]}
    gradients = torch.autograd.grad(found["loss"], list(leaves.values()))
    found |= {f"grad_{key}": gradient for key, gradient in zip(leaves, gradients, strict=True)}
    found["scores"] = model.scores(batch)
    for key, value in found.items():
        np.testing.assert_allclose(value.detach(), arrays[key], rtol=0, atol=tolerance, err_msg=key)


def fitted(name, **settings):
    model, batch, dense = model_of(name, **settings).eval(), batch_of(), random_scores()
    labels = labels_of(dense)
    model.fit_tables(labels._replace(votes=100 * labels.votes), batch.question_type)
    model.start_epoch(model.recipe.epochs - 1)
    return model, batch, dense


def test_rmlvqa_adds_its_three_terms():
    model, batch, dense = fitted("rmlvqa")
    encoding, tables = model.encode(batch), model.loss
    margin = reference.margin_softmax_loss(
        F.normalize(encoding.joint) @ F.normalize(model.spherical_head.weight).T,
        dense,
        frequency=tables.frequency,
        seen=tables.seen,
        question_type=batch.question_type,
        euclid_logits=encoding.logits,
        beta=0.9,
        noise=0.0,
    )
    euclid = F.cross_entropy(encoding.logits, dense * tables.seen[batch.question_type])
    supcon = reference.supcon_loss(encoding.joint, dense.argmax(1))
    total = model.losses(batch, labels_of(dense))["total"]
    torch.testing.assert_close(total, margin + euclid + supcon)


@pytest.mark.parametrize("fused", [False, True], ids=["reference", "fused"])
@pytest.mark.parametrize("name", ["rmlvqa", "mscd"])
def test_clipping_leaves_out_rmlvqas_spherical_head(name, fused):
    model, batch, dense = fitted(name, gradient_clip=1e-20, weight_decay=0.0)
    use_reference(model, not fused)
    before = copy.deepcopy(model.state_dict())
    TrainingStep(model, choose_hardware("cpu", "fp32"))(batch, labels_of(dense))
    moved = [k for k, x in model.state_dict().items() if (x - before[k]).abs().max() > 1e-6]
    assert moved == (["spherical_head.weight"] if name == "rmlvqa" else [])


def test_mscds_constraints_can_move_to_the_euclidean_logits():
    model, batch, dense = fitted("mscd", constraint_space="euclidean", counterexample_weight=0)
    encoding, terms = model.encode(batch), model.losses(batch, labels_of(dense))
    prior = model.prior_head(model.backbone.embedding(dense.argmax(1)))
    cosine = model.spherical_head(encoding.joint)
    contrastive = reference.vmf_contrastive_loss(encoding.logits, prior, cosine)
    kl = reference.symmetric_kl_loss(encoding.logits, prior)
    rest = terms["margin"] + 5 * terms["euclid"] + terms["supcon"]
    torch.testing.assert_close(terms["total"], rest + 5 * contrastive + kl)


def test_ssl_adds_shuffled_images_from_epoch_12():
    model, batch, dense = fitted("ssl")
    plain = ANSWERS * F.binary_cross_entropy_with_logits(model.scores(batch), dense)
    torch.manual_seed(1)
    shuffled = model.scores(batch._replace(image_index=torch.randperm(QUESTIONS)))
    chance = shuffled.softmax(1).gather(1, dense.argmax(1, keepdim=True)).mean()
    for epoch, expected in [(11, plain), (12, plain + 3 * chance)]:
        model.start_epoch(epoch)
        torch.manual_seed(1)
        torch.testing.assert_close(model.losses(batch, labels_of(dense))["total"], expected)
    rates = [model.recipe.rate_at(epoch) for epoch in (8, 9, 14, 39)]
    assert rates == [1e-3, 1e-3 / 2, 1e-3 / 4, 1e-3 / 64]


@pytest.mark.parametrize("name", ["dcce", "cfvqa", "pwvqa"])
def test_scores_are_the_total_effect_less_the_direct_effect(name):
    model, batch, _ = fitted(name)
    with torch.no_grad():
        effects, scores = model.effects(batch), model.scores(batch)
    torch.testing.assert_close(effects["total effect"] - effects["direct effect"], scores)


def test_dcces_direct_effect_follows_its_formula():
    model, batch, _ = fitted("dcce")
    encoding, loss = model.encode(batch), model.loss
    log_prior = (loss.prior[batch.question_type] + loss.smoothing.sigmoid()).log()
    bias = (
        model.question_branch(encoding.question)
        + F.softplus(model.gate(encoding.joint)) * log_prior
    )
    with torch.no_grad():
        direct = model.effects(batch)["direct effect"]
    torch.testing.assert_close(direct, F.logsigmoid(loss.constant + bias))


def test_the_vision_branch_averages_real_regions_alone():
    model, batch, _ = fitted("cfvqa")
    padded = F.pad(batch.features, (0, 0, 0, 2), value=9.0)
    ragged = batch._replace(features=padded, region_counts=torch.full((QUESTIONS,), 3))
    expected = model.vision_branch(batch.features.mean(1))
    torch.testing.assert_close(model.branches(ragged)[2], expected)
