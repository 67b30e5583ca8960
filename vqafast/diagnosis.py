"""Which backend each op uses on a device, and whether it agrees with its reference there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import metadata

import torch

from vqafast import functional, reference
from vqafast.devices import choose_device
from vqafast.ops import native
from vqafast.ops.optimizer import trial as optimizer_trial
from vqafast.ops.optimizer.interface import RULES
from vqafast.ops.region_attention import fused as attention
from vqafast.ops.trials import TRIALS, Draw, Sizes, Trial

# Aligned widths take the tiles that real models take; the odd answer count leaves a ragged tail.
_SIZES = Sizes(batch=9, answers=1001, images=5, feature_width=256, hidden=144)


@dataclass(frozen=True)
class Finding:
    op: str
    backend: str
    """What computes the op and, where that is the reference, why."""
    faults: dict[str, str | None]
    """By dtype: what went wrong, or None."""


def versions() -> dict[str, str]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    return {name: installed.get(name, "absent") for name in ("vqafast", "torch", "triton")}


def diagnose(device: str = "auto") -> list[Finding]:
    """Runs every op, forward and backward, in float32, bf16 and fp16."""
    place = torch.empty(0, device=choose_device(device)).device
    checks = {trial.function: partial(_op_disagreement, trial) for trial in TRIALS}
    return [
        Finding(
            op,
            _backend(op, place),
            {
                str(dtype).removeprefix("torch."): _fault(check, dtype, place)
                for dtype in native.FLOAT_DTYPES
            },
        )
        for op, check in (checks | {"optimizer": _optimizer_disagreement}).items()
    ]


def _backend(op: str, device: torch.device) -> str:
    is_attention = op == "region_attention"
    if obstacle := (attention if is_attention else native).obstacle(device):
        return f"reference: {obstacle}"
    if device.type == "cpu":
        return f"native CPU ({native.cpu_module.__name__.rpartition('_')[2]})"
    return "Triton" if is_attention else "native CUDA"


def _op_disagreement(trial: Trial, dtype: torch.dtype, device: torch.device) -> str | None:
    return trial.disagreement(functional, reference, trial.arguments(Draw(_SIZES, dtype, device)))


def _optimizer_disagreement(dtype: torch.dtype, device: torch.device) -> str | None:
    faults = (optimizer_trial.disagreement(rule, dtype, device) for rule in RULES)
    return next(filter(None, faults), None)


def _fault(
    check: Callable[..., str | None], dtype: torch.dtype, device: torch.device
) -> str | None:
    try:
        return check(dtype, device)
    except Exception as error:  # A broken driver or compiler can raise anything.
        return f"{type(error).__name__}: {error}"
