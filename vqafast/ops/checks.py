"""Argument checks that the reference and fused forms share. Every error names its argument."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Checker:
    """Checks tensors against named dimensions, each fixed by the first tensor that has it."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self.device: torch.device | None = None

    def floats(self, name: str, tensor: Tensor | None, dimensions: str) -> Tensor:
        tensor = self._placed(name, tensor, dimensions)
        if not tensor.is_floating_point():
            raise TypeError(f"{name} must be floating point, not {tensor.dtype}")
        return tensor

    def table(self, name: str, tensor: Tensor | None, dimensions: str) -> Tensor:
        """Floats that may also be given as booleans or counts."""
        tensor = self._placed(name, tensor, dimensions)
        return tensor if tensor.is_floating_point() else tensor.float()

    def integers(self, name: str, tensor: Tensor | None, dimensions: str) -> Tensor:
        tensor = self._placed(name, tensor, dimensions)
        if tensor.is_floating_point() or tensor.dtype == torch.bool:
            raise TypeError(f"{name} must hold integers, not {tensor.dtype}")
        return tensor if tensor.dtype == torch.int64 else tensor.long()

    def ids(self, name: str, tensor: Tensor | None, dimensions: str, into: str) -> Tensor:
        """Integers that index the dimension `into`."""
        tensor = self.integers(name, tensor, dimensions)
        check_range(name, tensor, 0, self.sizes[into] - 1)
        return tensor

    def scalar(self, name: str, value: Tensor | float | None, like: Tensor) -> Tensor:
        if value is None:
            raise TypeError(f"{name} is required")
        if not isinstance(value, Tensor):
            return torch.full((), float(value), dtype=working_dtype(like), device=like.device)
        if value.numel() != 1:
            raise ValueError(f"{name} must be one number, not of shape {list(value.shape)}")
        value = value.reshape(()) if value.dim() else value
        value = value if value.device == like.device else value.to(like.device)
        return value if value.is_floating_point() else value.float()

    def _placed(self, name: str, tensor: Tensor | None, dimensions: str) -> Tensor:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        device, shape, sizes = tensor.device, tensor.shape, self.sizes
        if self.device is None:
            self.device, self._first_name = device, name
        elif device != self.device:
            raise ValueError(f"{name} is on {device}, but {self._first_name} is on {self.device}")
        fits = len(shape) == len(dimensions)
        for axis, letter in enumerate(dimensions if fits else ""):
            fits = fits and sizes.setdefault(letter, shape[axis]) == shape[axis]
        if not fits:
            known = ", ".join(
                f"{letter}={self.sizes[letter]}" if letter in self.sizes else letter
                for letter in dimensions
            )
            raise ValueError(f"{name} must have shape [{known}], not {list(tensor.shape)}")
        return tensor


def can_look_at(tensor: Tensor) -> bool:
    """Whether its values can be read without stalling a GPU or breaking a traced graph."""
    return not torch.compiler.is_compiling() and type(tensor) is Tensor and tensor.is_cpu


def check_range(name: str, integers: Tensor, lowest: int, highest: int) -> None:
    """Raises where the values can be looked at; elsewhere the kernels answer a bad id with NaN."""
    if not can_look_at(integers) or integers.numel() == 0:
        return
    least, most = map(int, integers.aminmax())
    if least < lowest or most > highest:
        found = least if least < lowest else most
        raise IndexError(f"{name} must lie between {lowest} and {highest}, but holds {found}")


def choice(name: str, value: str, options: Sequence[str]) -> int:
    """The position of `value` among `options`."""
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return options.index(value)


def working_dtype(tensor: Tensor) -> torch.dtype:
    """Losses are computed and returned in float32, or in float64 when given it."""
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def in_working_dtype(inputs: Any) -> Any:
    """A NamedTuple of tensors, with every float in the working dtype of the first."""
    dtype = working_dtype(next(tensor for tensor in inputs if tensor is not None))
    return type(inputs)(
        *[t.to(dtype) if t is not None and t.is_floating_point() else t for t in inputs]
    )


def product_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype in which torch would multiply this tensor by a matrix."""
    device = tensor.device.type
    if tensor.dtype != torch.float64 and device != "meta" and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return tensor.dtype
