"""Fused region attention: the operators and autograd that the CPU and Triton forms share."""

import functools
import importlib
import importlib.util
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.operators import define, differentiable_gradients, empty_floats, is_eager
from vqafast.ops.region_attention import reference
from vqafast.ops.region_attention.interface import Inputs
from vqafast.ops.region_attention.workload import Outputs, Slopes, Workload

# The Triton kernels hold all of an image's regions in one tile.
MOST_REGIONS = 128
KERNELS = {"cpu": "cpu", "cuda": "triton_launch"}


def _kernels(device: torch.device) -> ModuleType:
    return importlib.import_module(f"{__package__}.{KERNELS[device.type]}")


@functools.cache
def obstacle(device: torch.device) -> str | None:
    """Why no fused form runs on this device, if none does."""
    if device.type != "cuda":
        return None if device.type == "cpu" else f"there are no kernels for {device.type}"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "the Triton kernels need compute capability 8.0"
    return None if importlib.util.find_spec("triton") else "Triton is not installed"


@torch.compiler.assume_constant_result
def _runs_on(device: torch.device) -> bool:
    return obstacle(device) is None


def _group_by_image(inputs: Inputs) -> list[Tensor]:
    """Workload's `image_index`, `order` and `starts`."""
    images = inputs.features.shape[0]
    every_image = torch.arange(images + 1, device=inputs.features.device)
    if inputs.image_index is None:
        own_image = every_image[:-1]
        return [own_image, own_image, every_image]
    # A question with a bad index stays in some group, so that its NaN gradient is written.
    sorted_images, order = inputs.image_index.clamp(0, images - 1).sort(stable=True)
    return [inputs.image_index, order, torch.searchsorted(sorted_images, every_image)]


def _workload(inputs: Inputs, groups: list[Tensor], drop_below: int) -> Workload:
    images, regions, depth = inputs.features.shape
    features = inputs.features.reshape(-1, depth)
    image_index, order, starts = (tensor.contiguous() for tensor in groups)
    return Workload(
        features if features.stride(1) == 1 else features.contiguous(),
        inputs.probe.contiguous(),
        image_index,
        order,
        starts,
        None if inputs.region_counts is None else inputs.region_counts.contiguous(),
        None if inputs.rng is None else inputs.rng.contiguous(),
        drop_below,
        images,
        regions,
        inputs.proj_weight.shape[0],
        depth,
    )


def _empty_outputs(tensors: list[Any], *_: object) -> list[Tensor]:
    inputs = Inputs(*tensors)
    (images, regions, depth), (batch, hidden) = inputs.features.shape, inputs.probe.shape
    return [
        inputs.features.new_empty(batch, depth),
        empty_floats(inputs.probe, batch, regions),
        inputs.features.new_empty(images * regions, hidden),
    ]


def _forward(tensors: list[Any], groups: list[Tensor], drop_below: int) -> list[Tensor]:
    inputs, outputs = Inputs(*tensors), Outputs(*_empty_outputs(tensors))
    _kernels(inputs.features.device).forward(
        _workload(inputs, groups, drop_below), inputs.proj_weight, inputs.proj_bias, outputs
    )
    return list(outputs)


def _empty_slopes(
    tensors: list[Any], wants_weight: bool, *_: object, reused: Tensor | None = None
) -> list[Tensor]:
    """The fields of Slopes, then the projection weight's gradient, which is empty if unwanted."""
    inputs = Inputs(*tensors)
    (images, regions, depth), (batch, hidden) = inputs.features.shape, inputs.probe.shape
    return [
        inputs.features.new_empty(images * regions, hidden) if reused is None else reused,
        empty_floats(inputs.probe, batch, hidden),
        empty_floats(inputs.probe, images, hidden),
        inputs.features.new_empty(hidden if wants_weight else 0, depth),
    ]


def _backward(
    tensors: list[Any],
    wants_weight: bool,
    groups: list[Tensor],
    drop_below: int,
    saved: list[Tensor],
    overwrite: bool = False,
) -> list[Tensor]:
    weights, projection, grad_pooled, grad_weights = (tensor.contiguous() for tensor in saved)
    inputs = Inputs(*tensors)
    results = _empty_slopes(tensors, wants_weight, reused=projection if overwrite else None)
    kernels, work = _kernels(inputs.features.device), _workload(inputs, groups, drop_below)
    slopes = Slopes(*results[:-1])
    kernels.backward(work, weights, projection, grad_pooled, grad_weights, slopes)
    if wants_weight:
        kernels.weight_gradient(work, slopes.grad_projection, results[-1])
    return results


_WORK = "Tensor[] groups, int drop_below"
_forward_operator = define(
    "region_attention_forward",
    f"(Tensor?[] tensors, {_WORK}) -> Tensor[]",
    _forward,
    _empty_outputs,
)
_backward_operator = define(
    "region_attention_backward",
    f"(Tensor?[] tensors, bool wants_weight, {_WORK}, Tensor[] saved) -> Tensor[]",
    _backward,
    _empty_slopes,
)


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, drop_below: int, *tensors: Any) -> tuple[Tensor, Tensor]:
        groups = _group_by_image(Inputs(*tensors))
        pooled, weights, projection = _forward_operator(list(tensors), groups, drop_below)
        ctx.drop_below = drop_below
        ctx.save_for_backward(*tensors, *groups, weights, projection)
        return pooled, weights

    @staticmethod
    def backward(ctx: Any, grad_pooled: Tensor, grad_weights: Tensor) -> tuple[Tensor | None, ...]:
        *tensors, image_index, order, starts, weights, projection = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *differentiable_gradients(
                lambda *given: reference.attend(Inputs(*given), ctx.drop_below),
                tensors,
                ctx.needs_input_grad[1:],
                [grad_pooled, grad_weights],
            )
        inputs = Inputs(*tensors)
        # The projection is the step's largest activation, so its last use overwrites it.
        last_use = is_eager(tensors) and not torch._C._autograd._get_current_graph_task_keep_graph()
        compute = functools.partial(_backward, overwrite=True) if last_use else _backward_operator
        grad_projection, grad_probe, grad_bias_by_image, grad_weight = compute(
            tensors,
            ctx.needs_input_grad[2],
            [image_index, order, starts],
            ctx.drop_below,
            [weights, projection, grad_pooled, grad_weights],
        )
        features = inputs.features
        grad_features = grad_bias = None
        if ctx.needs_input_grad[1]:
            through_projection = (grad_projection @ inputs.proj_weight).view(features.shape).float()
            through_pooling = weights[:, :, None] * grad_pooled[:, None]
            images = image_index.clamp(0, len(features) - 1)
            grad_features = through_projection.index_add(0, images, through_pooling).to(
                features.dtype
            )
        if not ctx.needs_input_grad[2]:
            grad_weight = None
        if ctx.needs_input_grad[3]:
            grad_bias = grad_bias_by_image.sum(0).to(features.dtype)
        return None, grad_features, grad_weight, grad_bias, grad_probe, None, None, None


def attend(inputs: Inputs, drop_below: int) -> tuple[Tensor, Tensor]:
    features = inputs.features
    served = (
        features.dtype in native.FLOAT_DTYPES
        and features.shape[1] <= MOST_REGIONS
        and features.numel() > 0
        and inputs.probe.numel() > 0
        and _runs_on(features.device)
    )
    if served:
        return _FusedAttention.apply(drop_below, *inputs)
    return reference.attend(inputs, drop_below)
