"""Loads the native executors and launches row programs on them."""

import functools
import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Protocol

import torch
from torch import Tensor

FLOAT_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
DTYPE_CODES = {dtype: code for code, dtype in enumerate((*FLOAT_DTYPES, torch.int64))}
# Enough to fill any card, and a bound on the scratch that wide rows take.
_MOST_GROUPS = 2048


def _load_cpu_module() -> ModuleType:
    capability = torch.backends.cpu.get_cpu_capability()
    name = {"AVX512": "avx512", "AVX2": "avx2"}.get(capability, "generic")
    try:
        return importlib.import_module(f"vqafast.ops._cpu_{name}")
    except ModuleNotFoundError as error:
        raise ImportError("vqafast's native code is not built: run `pip install .`") from error


cpu_module = _load_cpu_module()
RECORD_FLOATS: int = cpu_module.RECORD_FLOATS
MOST_ADDRESSES: int = cpu_module.MOST_ADDRESSES


@functools.cache
def _cuda_module() -> ModuleType:
    return importlib.import_module("vqafast.ops._cuda")


@functools.cache
def obstacle(device: torch.device) -> str | None:
    """Why row programs cannot run on this device, if they cannot."""
    if device.type != "cuda":
        return None if device.type == "cpu" else f"there is no executor for {device.type}"
    try:
        with torch.cuda.device(device):
            reason = _cuda_module().obstacle()
    except ModuleNotFoundError:
        reason = "vqafast was built without CUDA"
    if reason:
        warnings.warn(f"vqafast's losses and GRU run unfused on {device}: {reason}", stacklevel=1)
    return reason


@torch.compiler.assume_constant_result
def _runs_on(device: torch.device) -> bool:
    return obstacle(device) is None


def serves(logits: Tensor) -> bool:
    """Whether row programs take this tensor's device, dtype and size."""
    return logits.dtype in FLOAT_DTYPES and logits.numel() > 0 and _runs_on(logits.device)


def readable(tensors: Iterable[Tensor | None]) -> list[Tensor | None]:
    """The tensors in dtypes that row programs read. Ids must be int64 already."""
    return [x.float() if x is not None and x.dtype is torch.float64 else x for x in tensors]


class Launch(Protocol):
    def __call__(
        self,
        program: str,
        device: torch.device,
        rows: int,
        scratch_width: int,
        /,
        groups: int | None = None,
        **arguments: object,
    ) -> None: ...


def launch(
    program: str,
    device: torch.device,
    rows: int,
    scratch_width: int,
    /,
    groups: int | None = None,
    **arguments: object,
) -> None:
    """Runs `program` on rows 0 to `rows`, in `groups` contiguous groups.

    Tensors have at most two dimensions, and those written to have adjacent columns.
    """
    arguments.update(rows=rows, scratch_width=scratch_width, dtype_codes=DTYPE_CODES)
    LAUNCHERS[device.type](
        program, device, groups or min(rows, _MOST_GROUPS), scratch_width, arguments
    )


def _launch_cpu(
    program: str, _device: torch.device, groups: int, _width: int, arguments: dict[str, object]
) -> None:
    arguments.update(groups=groups, threads=torch.get_num_threads())
    getattr(cpu_module, program)(arguments)


def _launch_cuda(
    program: str, device: torch.device, groups: int, width: int, arguments: dict[str, object]
) -> None:
    scratch_floats = cpu_module.SCRATCH_ROWS * width
    workspace = None
    if 4 * scratch_floats > cpu_module.SHARED_SCRATCH_BYTES:
        workspace = torch.empty(groups, scratch_floats, dtype=torch.float32, device=device)
    arguments.update(
        groups=groups,
        device=device.index or 0,
        stream=torch.cuda.current_stream(device).cuda_stream,
        workspace=workspace,
    )
    with torch.cuda.device(device):
        getattr(_cuda_module(), program)(arguments)


LAUNCHERS = {"cpu": _launch_cpu, "cuda": _launch_cuda}
