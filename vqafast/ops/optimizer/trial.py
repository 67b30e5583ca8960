"""Checks the fused optimizer against its reference, on a parameter of every role."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vqafast.ops import native
from vqafast.ops.optimizer.fused import FusedOptimizer
from vqafast.ops.optimizer.interface import Matrix, Optimizer, Role, Settings
from vqafast.ops.optimizer.reference import ReferenceOptimizer
from vqafast.ops.trials import Draw, Sizes
from vqafast.ops.vectors import unit
from vqafast.ops.weight_norm.interface import WeightNormFunctions
from vqafast.ops.weight_norm.reference import normalise

# The first overflows float16 under loss scaling, and only some are clipped.
_GRADIENT_SIZES = (3.0, 0.01, 1e-3, 0.03, 1e-3)
_TOLERANCE = 1e-4
_weight_norm = WeightNormFunctions(normalise).weight_norm


def disagreement(rule: str, dtype: torch.dtype, device: torch.device) -> str | None:
    """None if a few steps of both move the parameters alike, and the working copies follow."""
    if native.obstacle(device):
        return None
    settings = Settings(rule, 0.01, 0.25, dtype, growth_interval=2)
    ours, theirs = (_run(kind, settings, device) for kind in (FusedOptimizer, ReferenceOptimizer))
    for name, value in theirs.items():
        # A working copy is rounded, so a last digit can differ.
        allowed = _TOLERANCE + (torch.finfo(dtype).eps if name.startswith("working") else 0)
        if not (error := float((ours[name] - value).norm())) <= allowed * float(value.norm()):
            return f"the {name} is off by {error:.2e}"
    return None


def _run(
    kind: Callable[[Sequence[Tensor], Sequence[Matrix], Settings], Optimizer],
    settings: Settings,
    device: torch.device,
) -> dict[str, Tensor]:
    draw = Draw(Sizes(), torch.float32, device)
    shapes = {"whole": (67, 71), "rows": (9, 37), "plain": (65, 67), "gain": (), "bias": (7,)}
    shapes["free"] = (35,)
    first = {name: draw.activation(*shape, spread=0.1) for name, shape in shapes.items()}
    now = {name: value.clone().requires_grad_() for name, value in first.items()}
    matrices = [
        Matrix(now["whole"], Role.WHOLE_DIRECTION, now["gain"]),
        Matrix(now["rows"], Role.ROW_DIRECTIONS),
        Matrix(now["plain"]),
    ]
    optimizer = kind(list(now.values()), matrices, settings._replace(unclipped={now["free"]}))

    def factors() -> list[Tensor]:
        own = _weight_norm(now["whole"], now["gain"]), unit(now["rows"]), now["plain"]
        pairs = zip(own, optimizer.working, strict=True)
        return [
            (plain.to(settings.dtype) if copy is None else copy).float() for plain, copy in pairs
        ]

    for size in _GRADIENT_SIZES:
        used = [*factors(), now["bias"], now["free"]]
        terms = [(x * draw.activation(*x.shape, spread=size)).sum() for x in used]
        optimizer.backward(torch.stack(terms).sum())
        optimizer.step(0.01)
    return {f"change of {name}": now[name].detach() - first[name] for name in now} | {
        f"working copy of {name}": factor.detach()
        for name, factor in zip(now, factors(), strict=False)
    }
