"""Seeded inputs for every op, and a way to run one forward and backward.

An op joins `vqafast doctor` and the contract tests by being added to TRIALS.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Sizes:
    batch: int = 5
    answers: int = 37
    types: int = 4
    images: int = 3
    regions: int = 36
    feature_width: int = 40
    hidden: int = 24


class Draw:
    """Random tensors, the same for a seed on every device. Activations take `dtype`."""

    def __init__(
        self, sizes: Sizes, dtype: torch.dtype, device: torch.device | str, seed: int = 0
    ) -> None:
        self.sizes, self.dtype, self.device = sizes, dtype, device
        self.generator = torch.Generator().manual_seed(seed)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator).to(self.device)

    def ids(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self.generator).to(self.device)

    def activation(self, *shape: int, spread: float = 1.0) -> Tensor:
        return (spread * torch.randn(shape, generator=self.generator)).to(self.device, self.dtype)

    def logits(self) -> Tensor:
        return self.activation(self.sizes.batch, self.sizes.answers, spread=2.0)

    def cosines(self) -> Tensor:
        return (self.logits() / 4).tanh()

    def table(self) -> Tensor:
        """[T, A] shares, most of them 0."""
        shape = self.sizes.types, self.sizes.answers
        counts = self.uniform(*shape) * (self.uniform(*shape) < 0.3)
        return counts / counts.sum(1, keepdim=True).clamp_min(1.0)

    def sparse_target(self) -> tuple[Tensor, Tensor]:
        batch = self.sizes.batch
        return self.ids(self.sizes.answers, batch, 3), 0.3 * self.ids(4, batch, 3)


@dataclass(frozen=True)
class Trial:
    function: str
    arguments: Callable[[Draw], Arguments]
    differentiable: tuple[str, ...]
    """The arguments whose gradients the fused form computes."""

    def run(
        self, forms: ModuleType, arguments: Arguments, upstream: float = 1.0
    ) -> dict[str, Tensor]:
        """The outputs and gradients, by name, from `vqafast.functional` or `vqafast.reference`."""
        leaves = {
            name: arguments[name].detach().requires_grad_()
            for name in self.differentiable
            if arguments.get(name) is not None
        }
        outputs = named_outputs(getattr(forms, self.function)(**arguments | leaves))
        if live := [output for output in outputs.values() if output.requires_grad]:
            torch.autograd.backward(live, [upstream * cotangent(output) for output in live])
        gradients = {
            f"grad_{name}": leaf.grad for name, leaf in leaves.items() if leaf.grad is not None
        }
        return {name: output.detach() for name, output in outputs.items()} | gradients

    def disagreement(
        self, fused: ModuleType, plain: ModuleType, arguments: Arguments, upstream: float = 1.0
    ) -> str | None:
        """None if `fused` errs at most twice as much against float64 as `plain` does.

        PyTorch's error on a few numbers can be 0 by luck, so float32's own noise is added: 2e-6 of
        a result's size, or of a loss's unit scale where the result is a cancellation.
        """
        exact = self.run(plain, in_float64(arguments), upstream)
        ours, theirs = (self.run(forms, arguments, upstream) for forms in (fused, plain))
        if ours.keys() != exact.keys():
            return f"it gives {', '.join(ours)} instead of {', '.join(exact)}"
        for name, value in exact.items():
            if (ours[name].shape, ours[name].dtype) != (theirs[name].shape, theirs[name].dtype):
                return f"{name} has the wrong shape or dtype"
            error, usual = (float((found[name] - value).norm()) for found in (ours, theirs))
            scale = max(float(value.norm()), abs(upstream) if name.startswith("grad") else 1)
            if not error <= 2 * usual + 2e-6 * scale:
                return f"{name} errs by {error:.2e}, and PyTorch by {usual:.2e}"
        return None


def named_outputs(result: Any) -> dict[str, Tensor]:
    if isinstance(result, Tensor):
        return {"output": result}
    names = getattr(result, "_fields", [f"output_{index}" for index in range(len(result))])
    return dict(zip(names, result, strict=True))


def cotangent(output: Tensor) -> Tensor:
    """Uneven, but exact in every dtype, and 1 for a scalar."""
    steps = torch.arange(output.numel(), device=output.device) * 5 % 7
    return (1 - steps / 4).to(output.dtype).view(output.shape)


def in_float64(arguments: Arguments) -> Arguments:
    def widen(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(widen, value))
        return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value

    return {name: widen(value) for name, value in arguments.items()}


def _attention(draw: Draw) -> Arguments:
    sizes = draw.sizes
    return {
        "features": draw.activation(sizes.images, sizes.regions, sizes.feature_width),
        "proj_weight": draw.activation(
            sizes.hidden, sizes.feature_width, spread=sizes.feature_width**-0.5
        ),
        "proj_bias": draw.activation(sizes.hidden, spread=0.3),
        "query": draw.activation(sizes.batch, sizes.hidden),
        "score_weight": draw.activation(sizes.hidden, spread=2 * sizes.hidden**-0.5),
        "image_index": draw.ids(sizes.images, sizes.batch),
        "region_counts": 1 + draw.ids(sizes.regions, sizes.images),
        "dropout": 0.2,
        "rng": draw.ids(1 << 62, 2),
    }


def _gru(draw: Draw) -> Arguments:
    """Three words in all, so that questions share prefixes and some are identical."""
    width, hidden = draw.sizes.feature_width, draw.sizes.hidden
    return {
        "embedding": draw.activation(3, width),
        "tokens": draw.ids(3, draw.sizes.batch, 4),
        "weight_ih": draw.activation(3 * hidden, width, spread=width**-0.5),
        "weight_hh": draw.activation(3 * hidden, hidden, spread=hidden**-0.5),
        "bias_ih": draw.activation(3 * hidden, spread=0.3),
        "bias_hh": draw.activation(3 * hidden, spread=0.3),
        "padding_idx": 0,
    }


def _packed_gru(draw: Draw) -> Arguments:
    """The batch is of words here, in up to three steps."""
    words, layer = draw.sizes.batch, _gru(draw)
    third, second = words // 4, (words - words // 4) // 2
    return {
        "inputs": draw.activation(words, draw.sizes.feature_width),
        "step_sizes": [words - second - third, second, third],
        "weight_ih": layer["weight_ih"],
        "weight_hh": layer["weight_hh"],
        "bias": layer["bias_ih"],
        "dropout": 0.25,
        "rng": draw.ids(1 << 62, 2),
    }


def _dcce_scores(draw: Draw) -> Arguments:
    return {
        "vqa_logits": draw.logits(),
        "question_logits": draw.logits(),
        "prior": draw.table(),
        "question_type": draw.ids(draw.sizes.types, draw.sizes.batch),
        "gate": draw.activation(draw.sizes.batch),
        "smoothing": draw.uniform() - 1.5,
        "constant": draw.uniform() - 0.5,
    }


def _dcce_loss(draw: Draw) -> Arguments:
    target = draw.ids(draw.sizes.answers, draw.sizes.batch)
    return _dcce_scores(draw) | {
        "target": target,
        "question_head_logits": draw.logits(),
        "penalty_weight": 1.5,
    }


def _margin_softmax(draw: Draw) -> Arguments:
    frequency = draw.table()
    return {
        "cosine": draw.cosines(),
        "target": draw.sparse_target(),
        "frequency": frequency,
        "seen": ((frequency > 0) | (draw.table() == 0)).float(),
        "question_type": draw.ids(draw.sizes.types, draw.sizes.batch),
        "euclid_logits": draw.logits() / 8,
        "beta": 0.9,
        "rng": draw.ids(1 << 62, 2),
    }


def _logits(*names: str) -> Callable[[Draw], Arguments]:
    return lambda draw: {name: draw.logits() for name in names}


TRIALS = (
    Trial(
        "region_attention",
        _attention,
        ("features", "proj_weight", "proj_bias", "query", "score_weight"),
    ),
    Trial("question_gru", _gru, ("embedding", "weight_ih", "weight_hh", "bias_ih", "bias_hh")),
    Trial("packed_gru", _packed_gru, ("inputs", "weight_ih", "weight_hh", "bias")),
    Trial(
        "dcce_loss",
        _dcce_loss,
        ("vqa_logits", "question_logits", "question_head_logits", "gate", "smoothing", "constant"),
    ),
    Trial("dcce_scores", _dcce_scores, ()),
    Trial("margin_softmax_loss", _margin_softmax, ("cosine", "euclid_logits")),
    Trial(
        "vmf_contrastive_loss",
        _logits("anchor", "positive", "negative"),
        ("anchor", "positive", "negative"),
    ),
    Trial("symmetric_kl_loss", _logits("logits", "prior_logits"), ("logits", "prior_logits")),
    Trial(
        "spherical_loss",
        lambda draw: _margin_softmax(draw) | {"prior_cosine": draw.cosines()},
        ("cosine", "prior_cosine", "euclid_logits"),
    ),
    Trial(
        "row_cross_entropy",
        lambda draw: {"logits": draw.logits(), "target": draw.sparse_target()},
        ("logits",),
    ),
    Trial("mscd_scores", _logits("cosine", "euclid_logits"), ()),
    Trial(
        "dropout",
        lambda draw: {"x": draw.logits(), "chance": 0.3, "rng": draw.ids(1 << 62, 2)},
        ("x",),
    ),
    Trial(
        "weight_norm",
        lambda draw: {"weight_v": draw.logits(), "weight_g": 1 + draw.uniform()},
        ("weight_v", "weight_g"),
    ),
)
