"""Region attention on CUDA: tile sizes and launches of the Triton kernels."""

from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor

from vqafast.ops.operators import empty_floats
from vqafast.ops.region_attention import triton_kernels as kernels
from vqafast.ops.region_attention.workload import Outputs, Slopes, Workload


class RegionTile(NamedTuple):
    """A [regions, columns] tile."""

    entries: int
    warps: int


# benchmarks/test_launches.py times others. These fit the 99 KB of shared memory that consumer cards
# allow a block.
ALIGNED_TILE = {"ROWS": 128, "COLUMNS": 128, "STEP": 64, "num_warps": 8, "num_stages": 3}
REGION_TILE = RegionTile(4096, 8)


def _product_tile(work: Workload) -> dict[str, Any]:
    common: dict[str, Any] = {"STRIP": 32, "PRECISION": None, "num_warps": 8, "num_stages": 3}
    if work.features.dtype == torch.float32:
        allows_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
        common["PRECISION"] = "tf32" if allows_tf32 else "ieee"
    elif not any(size % 16 for size in (work.depth, work.hidden, work.features.stride(0))):
        return common | ALIGNED_TILE
    # Unaligned rows are loaded one number at a time, and a large tile's addresses would spill.
    return common | {"ROWS": 64, "COLUMNS": 64, "STEP": 16}


def _region_tile(regions: int) -> dict[str, Any]:
    padded = max(16, triton.next_power_of_2(regions))
    columns = REGION_TILE.entries // padded
    return {"REGIONS": padded, "COLUMNS": columns, "num_warps": REGION_TILE.warps}


def launch(
    kernel: Any, programs: int, work: Workload, tile: dict[str, Any], **more: object
) -> None:
    """Runs `kernel` on those of the workload's fields and of `more` that it names."""
    offered = {**work._asdict(), "feature_stride": work.features.stride(0), **more}
    arguments = {name: offered[name] for name in kernel.arg_names if name not in tile}
    # The guard does nothing for CPU tensors, which Triton's interpreter takes.
    with torch.cuda.device_of(work.features):
        kernel[(programs,)](**arguments, **tile)


def forward(work: Workload, proj_weight: Tensor, proj_bias: Tensor, outputs: Outputs) -> None:
    tile = _product_tile(work)
    column_tiles = triton.cdiv(work.hidden, tile["COLUMNS"])
    batch = len(work.probe)
    tensors = {
        **outputs._asdict(),
        "proj_weight": proj_weight.contiguous(),
        "proj_bias": proj_bias.contiguous(),
        "partial_scores": empty_floats(work.probe, batch, work.regions, column_tiles),
    }
    row_tiles = triton.cdiv(len(work.features), tile["ROWS"])
    launch(kernels.project_and_score, row_tiles * column_tiles, work, tile, **tensors)
    tile = _region_tile(work.regions)
    programs = batch * triton.cdiv(work.depth, tile["COLUMNS"])
    launch(kernels.softmax_and_pool, programs, work, tile, column_tiles=column_tiles, **tensors)


def backward(
    work: Workload,
    weights: Tensor,
    projection: Tensor,
    grad_pooled: Tensor,
    grad_weights: Tensor,
    slopes: Slopes,
) -> None:
    tile = _region_tile(work.regions)
    tensors = {
        **slopes._asdict(),
        "weights": weights,
        "projection": projection,
        "grad_pooled": grad_pooled,
        "grad_weights": grad_weights,
        "grad_scores": torch.empty_like(weights),
    }
    launch(kernels.score_gradients, len(work.probe), work, tile, **tensors)
    programs = work.images * triton.cdiv(work.hidden, tile["COLUMNS"])
    launch(kernels.projection_gradients, programs, work, tile, **tensors)


def weight_gradient(work: Workload, grad_projection: Tensor, out: Tensor) -> None:
    torch.mm(grad_projection.T, work.features, out=out)
