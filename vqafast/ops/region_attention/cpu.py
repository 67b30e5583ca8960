"""Region attention on the CPU: a matrix product, then csrc/cpu/attention_tail.h."""

import torch
from torch import Tensor

from vqafast.ops.native import launch
from vqafast.ops.region_attention.workload import Outputs, Slopes, Workload
from vqafast.ops.sparse_product import is_quicker, sparse_product


def forward(work: Workload, proj_weight: Tensor, proj_bias: Tensor, outputs: Outputs) -> None:
    if is_quicker(work.features):
        sparse_product(work.features, proj_weight.T, proj_bias, outputs.projection)
    else:
        torch.addmm(proj_bias, work.features, proj_weight.T, out=outputs.projection)
    _launch("AttentionForward", work.probe.shape[0], work, **outputs._asdict())


def backward(
    work: Workload,
    weights: Tensor,
    projection: Tensor,
    grad_pooled: Tensor,
    grad_weights: Tensor,
    slopes: Slopes,
) -> None:
    grad_scores = torch.empty_like(weights)
    _launch(
        "AttentionScoreGradients",
        work.probe.shape[0],
        work,
        weights=weights,
        grad_pooled=grad_pooled,
        grad_weights=grad_weights,
        grad_scores=grad_scores,
    )
    _launch(
        "AttentionProjectionGradients",
        work.images,
        work,
        projection=projection,
        grad_scores=grad_scores,
        **slopes._asdict(),
    )


def weight_gradient(work: Workload, grad_projection: Tensor, out: Tensor) -> None:
    if is_quicker(work.features):
        sparse_product(grad_projection.T, work.features, None, out)
    else:
        torch.mm(grad_projection.T, work.features, out=out)


def _launch(program: str, rows: int, work: Workload, **tensors: Tensor) -> None:
    widest = max(work.regions, work.hidden, work.depth)
    launch(program, work.features.device, rows, widest, None, **work._asdict(), **tensors)
