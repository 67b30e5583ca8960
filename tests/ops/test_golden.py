"""Outputs and gradients against numbers from the authors' own code."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vqafast import functional, reference
from vqafast.models.updn import UpDn
from vqafast.nn import use_reference


class Golden:
    def __init__(self, folder, forms, dtype, device, tolerance):
        self.folder, self.forms, self.tolerance = folder, forms, tolerance
        self.dtype, self.device = dtype, device

    def load(self, name):
        self.arrays = dict(np.load(self.folder / f"{name}.npz"))
        tensors = {}
        for key, array in self.arrays.items():
            tensor = torch.from_numpy(array).to(self.device)
            if tensor.is_floating_point():
                tensor = tensor.to(self.dtype).requires_grad_(f"grad_{key}" in self.arrays)
            tensors[key] = tensor
        self.tensors = tensors
        return tensors

    def take(self, *names):
        return {name: self.tensors[name] for name in names}

    def check(self, key, value):
        np.testing.assert_allclose(
            value.detach().cpu(), self.arrays[key], rtol=0, atol=self.tolerance, err_msg=key
        )

    def check_loss(self, loss):
        self.check("loss", loss)
        loss.backward()
        for key, tensor in self.tensors.items():
            if tensor.requires_grad:
                self.check(
                    f"grad_{key}", torch.zeros_like(tensor) if tensor.grad is None else tensor.grad
                )


@pytest.fixture(params=["reference", "fused"])
def golden(request, shared, backend):
    if request.param == "fused":
        return Golden(shared / "golden", functional, torch.float32, backend.device, 1e-4)
    return Golden(shared / "golden", reference, torch.float64, backend.device, 1e-6)


@pytest.mark.parametrize(
    ("shortcut", "distribution"), list(itertools.product(["tie", "nie", "off"], repeat=2))
)
def test_dcce(golden, shortcut, distribution):
    golden.load(f"dcce_{shortcut}_{distribution}")
    names = (
        "vqa_logits",
        "question_logits",
        "prior",
        "question_type",
        "gate",
        "smoothing",
        "constant",
    )
    common = golden.take(*names) | {"shortcut": shortcut, "distribution": distribution}
    more = golden.take("target", "question_head_logits", "penalty_weight")
    golden.check_loss(golden.forms.dcce_loss(**common, **more).total)
    with torch.no_grad():
        golden.check("scores", golden.forms.dcce_scores(**common))


@pytest.mark.parametrize("epoch", [0, 16])
def test_margin_softmax(golden, epoch):
    given = golden.load(f"margin_softmax_epoch{epoch}")
    cosine = F.normalize(given["features"]) @ F.normalize(given["class_weight"]).T
    tables = golden.take("target", "frequency", "seen", "question_type", "euclid_logits", "beta")
    golden.check_loss(golden.forms.margin_softmax_loss(cosine, **tables, noise=0.0))


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("symmetric_kl", ("logits", "prior_logits")),
        ("vmf_contrastive", ("anchor", "positive", "negative")),
        ("supcon", ("features", "labels")),
    ],
)
def test_single_losses(golden, name, inputs):
    golden.load(name)
    golden.check_loss(getattr(golden.forms, f"{name}_loss")(**golden.take(*inputs)))


def test_ensemble(golden):
    golden.load("ensemble")
    golden.check("scores", golden.forms.mscd_scores(**golden.take("cosine", "euclid_logits")))


def test_updn(golden):
    given = golden.load("updn")
    keys = {
        key.removeprefix("state.").replace("weight.main", "classifier.main"): key
        for key in given
        if key.startswith("state.")
    }
    model = UpDn(40, 37, 48, embedding_width=16, hidden=32).to(golden.device, golden.dtype).eval()
    model.load_state_dict({ours: given[theirs] for ours, theirs in keys.items()})
    use_reference(model, golden.forms is reference)
    encoding = model(given["features"], given["tokens"])
    for name, value in encoding._asdict().items():
        golden.check(name, value)
    encoding.logits.backward(given["cotangent"])
    for name, parameter in model.named_parameters():
        gradient = parameter.grad if parameter.requires_grad else torch.zeros_like(parameter)
        golden.check(f"grad_{keys[name]}", gradient)
