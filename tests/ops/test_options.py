"""Every setting of the ops: fused against reference, and reference against the written formula."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from tests.ops.helpers import BY_NAME, assert_accurate, draw
from vqafast import functional, reference
from vqafast.ops.random import DRAW_RANGE, draws, normal_like
from vqafast.ops.trials import Draw, Sizes

EFFECTS = list(itertools.product(["tie", "nie", "off"], repeat=2))


def exact(name, **sizes):
    return BY_NAME[name].arguments(Draw(Sizes(**sizes), torch.float64, "cpu"))


@pytest.mark.parametrize(("shortcut", "distribution"), EFFECTS)
@pytest.mark.parametrize("penalty", ["binary", "softmax"])
def test_dcce_settings(backend, shortcut, distribution, penalty):
    effects = {"shortcut": shortcut, "distribution": distribution}
    loss, scores = BY_NAME["dcce_loss"], BY_NAME["dcce_scores"]
    assert_accurate(loss, draw(loss, backend) | effects | {"penalty": penalty})
    assert_accurate(scores, draw(scores, backend) | effects)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("spherical_loss", {"pairs": "matched"}),
        ("spherical_loss", {"negatives": "batch", "temperature": 0.3}),
        ("spherical_loss", {"margin": False}),
        ("spherical_loss", {"noise": 0.0, "scale": 30.0}),
        ("spherical_loss", {"noise": 1.5}),
        ("spherical_loss", {"beta": 1.0}),
        ("spherical_loss", {"beta": 1.0, "euclid_logits": None}),
        ("spherical_loss", {"contrastive_weight": 0.0, "kl_weight": -0.5}),
        ("symmetric_kl_loss", {"pairs": "matched"}),
        ("vmf_contrastive_loss", {"negatives": "batch", "temperature": 2.0}),
        ("region_attention", {"dropout": 0.0}),
        ("region_attention", {"dropout": 1.0}),
        ("region_attention", {"region_counts": None}),
        ("region_attention", {"image_index": None}),
    ],
    ids=str,
)
def test_other_settings(backend, name, options):
    assert_accurate(BY_NAME[name], draw(BY_NAME[name], backend, images=5) | options)


@pytest.mark.parametrize("name", ["dcce_loss", "margin_softmax_loss", "spherical_loss"])
def test_target_forms_agree(backend, name):
    trial = BY_NAME[name]
    arguments = draw(trial, backend)
    ids = torch.tensor(
        [[3, 3, -1], [0, 36, 99], [5, 6, 7], [1, 1, 1], [2, 0, 0]], device=backend.device
    )
    scores = torch.tensor(
        [[0.25, 0.5, 0], [1, 0.5, 0], [1, 1, 1], [0, 0, 0], [1, 0, 0]], device=backend.device
    )
    dense = torch.zeros(5, 37, device=backend.device).scatter_add(1, ids.clamp(0, 36), scores)
    targets = [(ids, scores), dense, ids[:, 0].int(), F.one_hot(ids[:, 0], 37)]
    for target in targets:
        assert_accurate(trial, arguments | {"target": target})
    by_pair, by_dense, by_id, by_one_hot = (
        trial.run(functional, arguments | {"target": target}) for target in targets
    )
    torch.testing.assert_close(by_pair, by_dense)
    torch.testing.assert_close(by_id, by_one_hot)


def test_a_learned_table_gets_its_gradient():
    arguments = BY_NAME["dcce_loss"].arguments(Draw(Sizes(), torch.float32, "cpu"))
    prior = arguments["prior"].requires_grad_()
    fused, plain = (
        torch.autograd.grad(forms.dcce_loss(**arguments).total, prior)
        for forms in (functional, reference)
    )
    torch.testing.assert_close(fused, plain)


def test_softmax_penalty_is_the_entropy_of_the_distribution_branch():
    x = exact("dcce_loss")
    logits = (
        F.softplus(x["gate"])[:, None]
        * (x["prior"].double()[x["question_type"]] + x["smoothing"].double().sigmoid()).log()
    )
    entropy = torch.distributions.Categorical(logits=logits).entropy().mean()
    torch.testing.assert_close(reference.dcce_loss(**x, penalty="softmax").penalty, entropy)


@pytest.mark.parametrize("pairs", ["all", "matched"])
def test_kl_is_the_mean_over_pairs(pairs):
    x = exact("symmetric_kl_loss")
    own = torch.distributions.Categorical(logits=x["logits"][:, None])
    prior = torch.distributions.Categorical(logits=x["prior_logits"][None])
    both_ways = (
        torch.distributions.kl_divergence(own, prior)
        + torch.distributions.kl_divergence(prior, own)
    ) / 2
    expected = both_ways.mean() if pairs == "all" else both_ways.diagonal().mean()
    torch.testing.assert_close(reference.symmetric_kl_loss(**x, pairs=pairs), expected)


def test_batch_negatives_count_the_negative_once_for_each_other_row():
    x = exact("vmf_contrastive_loss")
    near, far = (
        (F.cosine_similarity(x["anchor"], x[name]) / 0.5).exp() for name in ("positive", "negative")
    )
    actual = reference.vmf_contrastive_loss(**x, temperature=0.5, negatives="batch")
    torch.testing.assert_close(actual, -(near / (near + 4 * far)).log().mean())


def test_spherical_loss_is_the_three_single_losses_of_the_margin_logits():
    x = exact("spherical_loss") | {"beta": 1.0}
    cosine, prior = x["cosine"], x["prior_cosine"]
    angle = 1 - x["frequency"].double()[x["question_type"]] - 0.1 * normal_like(cosine, x["rng"])
    turned = cosine.acos() + angle
    logits = 16 * torch.where(turned < math.pi, turned.cos(), cosine - angle * angle.sin())
    margin = reference.margin_softmax_loss(
        **{name: x[name] for name in x if name != "prior_cosine"}
    )
    contrastive = reference.vmf_contrastive_loss(logits, prior, cosine)
    kl = reference.symmetric_kl_loss(logits, prior)
    expected = (margin + 5 * contrastive + kl, margin, contrastive, kl)
    torch.testing.assert_close(tuple(reference.spherical_loss(**x)), expected)


def test_padded_regions_change_nothing(backend):
    arguments = draw(BY_NAME["region_attention"], backend, images=1) | {"dropout": 0.0}
    count = int(arguments["region_counts"])
    pooled, weights = functional.region_attention(**arguments)
    cut = arguments | {"features": arguments["features"][:, :count], "region_counts": None}
    torch.testing.assert_close((pooled, weights[:, :count]), functional.region_attention(**cut))
    assert count < 36 and not weights[:, count:].any()


def test_dropout_keeps_the_expected_score():
    """Two regions whose scores are 1 and 0, so that the log ratio of weights is the first score."""
    hidden, batch = 500, 400
    features = torch.tensor([[[1.0], [0.0]]])
    ones = torch.ones(hidden)
    _, weights = functional.region_attention(
        features,
        ones[:, None],
        0 * ones,
        ones.expand(batch, -1),
        ones / hidden,
        image_index=torch.zeros(batch, dtype=torch.long),
        dropout=0.2,
    )
    scores = (weights[:, 0] / weights[:, 1]).log()
    assert float(scores.mean()) == pytest.approx(1, abs=0.005)
    assert float(scores.std()) == pytest.approx(math.sqrt(0.2 / 0.8 / hidden), rel=0.15)


def test_draws_are_uniform_and_unrelated():
    first, next_offset, next_seed = (
        draws(torch.tensor(rng), 500, 500).double() / DRAW_RANGE for rng in ([0, 0], [0, 1], [1, 0])
    )
    assert (first.histc(10, 0, 1) / 25_000 - 1).abs().max() < 0.03
    for other in (next_offset, next_seed, first.roll(1, 0), first.roll(1, 1), first.T):
        assert abs(float(torch.stack([first.flatten(), other.flatten()]).corrcoef()[0, 1])) < 0.01


def test_noise_is_standard_normal():
    noise = normal_like(torch.empty(500, 500, dtype=torch.float64), torch.tensor([7, 0]))
    moments = [float(noise.pow(order).mean()) for order in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.04)
