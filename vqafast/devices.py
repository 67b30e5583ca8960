"""The device and the precision that a job runs in."""

import ctypes
import platform
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vqafast.errors import VqaError

PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        return PRECISIONS[self.precision]

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{torch.cpu.get_capabilities()['cpu_name']} ({torch.get_num_threads()} threads)"

    def autocast(self) -> torch.autocast:
        if self.precision == "fp32":
            return torch.autocast(self.device.type, enabled=False)
        return torch.autocast(self.device.type, self.dtype)


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdigit()):
        raise VqaError(f"unknown device {name!r}; choose auto, cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise VqaError(
            f"device {name} is not available: torch sees {torch.cuda.device_count()} GPUs"
        )
    return torch.device(kind, int(index)) if index and kind == "cuda" else torch.device(kind)


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """By default bf16 where it is fast; else fp16 on a GPU and float32 on a CPU."""
    place = choose_device(device)
    if precision == "auto" and place.type == "cuda":
        precision = "bf16" if torch.cuda.get_device_capability(place) >= (8, 0) else "fp16"
    elif precision == "auto":
        precision = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    if precision not in PRECISIONS:
        raise VqaError(f"unknown precision {precision!r}; choose auto, {', '.join(PRECISIONS)}")
    return Hardware(place, precision)


def upload(tensors: Sequence[Tensor], device: torch.device) -> Sequence[Tensor]:
    """Small CPU tensors of one dtype on the device, in one copy that does not wait for it."""
    if device.type == "cpu":
        return tensors
    packed = torch.cat([tensor.flatten() for tensor in tensors]).pin_memory()
    parts = packed.to(device, non_blocking=True).split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def keep_freed_memory() -> None:
    """Has this whole process reuse freed memory: fresh pages make a CPU step a third slower."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
