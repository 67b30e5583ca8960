"""Wrong shapes, dtypes, devices and ids."""

import pytest
import torch

from tests.ops.helpers import BY_NAME, draw, every_op
from vqafast import functional, reference
from vqafast.ops.trials import Draw, Sizes

both_forms = pytest.mark.parametrize("forms", [functional, reference], ids=["fused", "reference"])
IDS = [
    ("dcce_loss", "target"),
    ("dcce_loss", "question_type"),
    ("dcce_scores", "question_type"),
    ("margin_softmax_loss", "question_type"),
    ("spherical_loss", "question_type"),
    ("region_attention", "image_index"),
    ("region_attention", "region_counts"),
]


def on_cpu(trial):
    return trial.arguments(Draw(Sizes(), torch.float32, "cpu"))


def tensors_of(arguments):
    return {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}


@every_op
@both_forms
def test_wrong_shape_is_named(trial, forms):
    arguments = on_cpu(trial)
    for name, tensor in tensors_of(arguments).items():
        with pytest.raises(ValueError, match=f"^{name} must"):
            trial.run(forms, arguments | {name: tensor.expand(2, 2, *tensor.shape)})


@every_op
def test_sizes_that_disagree_are_refused(trial):
    arguments = on_cpu(trial)
    if trial.function == "row_cross_entropy":  # Only a dense target has a width to disagree with.
        arguments["target"] = arguments["logits"].softmax(1)
    for name, tensor in tensors_of(arguments).items():
        if tensor.dim() and name not in ("tokens", "x", "weight_v"):  # These have any width.
            with pytest.raises(ValueError, match="must have shape"):
                trial.run(functional, arguments | {name: tensor[..., :-1]})


@every_op
def test_wrong_dtype_is_named(trial):
    arguments = on_cpu(trial)
    for name, tensor in tensors_of(arguments).items():
        if tensor.dim() and name not in ("prior", "frequency", "seen"):
            wrong = tensor.long() if tensor.is_floating_point() else tensor.float()
            with pytest.raises(TypeError, match=f"^{name} must"):
                getattr(functional, trial.function)(**arguments | {name: wrong})


@every_op
def test_wrong_device_is_named(trial):
    arguments = on_cpu(trial)
    for name, tensor in tensors_of(arguments).items():
        if tensor.dim() and name != "weight_v":  # Its only companion is a scalar, which follows it.
            with pytest.raises(ValueError, match=rf"\b{name}\b.*meta|meta.*\b{name}\b"):
                trial.run(functional, arguments | {name: tensor.to("meta")})


@both_forms
@pytest.mark.parametrize(("function", "name"), [*IDS, ("question_gru", "tokens")])
@pytest.mark.parametrize("bad", [-1, 37])
def test_bad_id_is_named_on_the_cpu(forms, function, name, bad):
    arguments = on_cpu(BY_NAME[function])
    arguments[name][-1] = bad
    with pytest.raises(IndexError, match=f"^{name} must lie between .* holds {bad}"):
        BY_NAME[function].run(forms, arguments)


@pytest.mark.parametrize(("function", "name"), IDS)
@pytest.mark.parametrize("bad", [-1, 37, 2**32, -(2**62)])
def test_unchecked_bad_id_gives_nan_and_is_never_followed(
    backend, monkeypatch, function, name, bad
):
    """As on a GPU or under torch.compile, where raising would take a host read."""
    monkeypatch.setattr("vqafast.ops.checks.can_look_at", lambda _: False)
    arguments = draw(BY_NAME[function], backend, batch=9)
    arguments[name][-1] = bad
    assert next(iter(BY_NAME[function].run(functional, arguments).values())).isnan().any()


@pytest.mark.parametrize(
    ("function", "change", "message"),
    [
        ("dcce_loss", {"shortcut": "TIE"}, "shortcut must be one of off, tie, nie"),
        ("dcce_loss", {"gate": None}, "gate must be a tensor"),
        ("dcce_loss", {"target": "yes"}, "target must be class ids"),
        ("spherical_loss", {"pairs": "some"}, "pairs must be one of"),
        ("spherical_loss", {"temperature": 0.0}, "temperature must be positive"),
        ("spherical_loss", {"euclid_logits": None}, "needs euclid_logits"),
        (
            "spherical_loss",
            {"target": (torch.full((5, 1), 37), torch.ones(5, 1))},
            "target ids must lie",
        ),
        ("region_attention", {"dropout": 1.5}, "dropout must lie between 0 and 1"),
    ],
)
def test_bad_setting_is_named(function, change, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message):
        BY_NAME[function].run(functional, on_cpu(BY_NAME[function]) | change)
