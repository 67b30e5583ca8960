"""Matrix products that skip zeros, for a CPU whose float32 products are slow enough to gain."""

import torch
from torch import Tensor

from vqafast.ops import native

_LARGEST_TILE, _SMALLEST_SIDE = (512, 2048), 128


def is_quicker(factor: Tensor) -> bool:
    """With no zeros at all it is level with torch's AVX2 product, but not with a bf16 one."""
    return factor.dtype == torch.float32 and native.cpu_module.__name__.endswith("avx2")


def sparse_product(left: Tensor, right: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """out = left @ right + bias, where `left` or its transpose has adjacent columns."""
    (height, depth), width = left.shape, right.shape[1]
    is_transposed = left.stride(1) != 1
    tile_height, tile_width, tiles = _tiling(height, width)
    native.launch(
        "SparseProduct",
        left.device,
        tiles,
        tile_height * tile_width,
        left=left.T if is_transposed else left,
        left_is_transposed=is_transposed,
        right=right,
        bias=None if bias is None else bias.contiguous(),
        out=out,
        height=height,
        depth=depth,
        width=width,
        tile_height=tile_height,
        tile_width=tile_width,
    )


def _tiling(height: int, width: int) -> tuple[int, int, int]:
    """The largest tiles that the threads can share evenly, and their number."""
    (rows, columns), threads = _LARGEST_TILE, torch.get_num_threads()
    while True:
        tiles = -(-height // rows) * -(-width // columns)
        if tiles % threads == 0 or tiles > 4 * threads or columns == _SMALLEST_SIDE:
            return rows, columns, tiles
        rows, columns = (rows // 2, columns) if rows >= columns else (rows, columns // 2)
