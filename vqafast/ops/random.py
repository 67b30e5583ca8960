"""The counter-based generator behind dropout and margin noise.

A draw is a hash of (seed, offset, row, column). Reference and fused forms therefore draw the same
numbers, and backward redraws them instead of storing them. csrc/core/random.h and the Triton
kernels compute the same hash.
"""

import math

import torch
from torch import Tensor

from vqafast.ops.checks import Checker

DRAW_RANGE = 1 << 24
_WORD = 0xFFFFFFFF
_COUNTER_STEP = 0x9E3779B9


def checked_rng(check: Checker, rng: Tensor | None) -> Tensor:
    """The given (seed, offset), or a fresh pair from torch's generator for the device."""
    if rng is None:
        return torch.randint(1 << 62, (2,), device=check.device)
    check.sizes["2"] = 2
    return check.integers("rng", rng, "2")


def _times(word: Tensor, factor: int) -> Tensor:
    """The product modulo 2^32; the signed form of `factor` keeps it inside int64."""
    return word * (factor - (1 << 32)) & _WORD


def _scramble(word: Tensor) -> Tensor:
    """MurmurHash3's 32-bit finaliser."""
    word = _times(word ^ (word >> 16), 0x85EBCA6B)
    word = _times(word ^ (word >> 13), 0xC2B2AE35)
    return word ^ (word >> 16)


def draws(rng: Tensor, rows: int, columns: int) -> Tensor:
    """[rows, columns] integers, uniform below DRAW_RANGE."""
    key = rng.new_zeros(())
    for word in (rng[0], rng[0] >> 32, rng[1], rng[1] >> 32):
        key = _scramble(((key + _COUNTER_STEP) ^ word) & _WORD)
    row_steps = _times(torch.arange(rows, device=rng.device), _COUNTER_STEP)
    column_steps = _times(torch.arange(columns, device=rng.device), _COUNTER_STEP)
    return _scramble(_scramble((key + row_steps) & _WORD)[:, None] ^ column_steps) >> 8


def normal_like(like: Tensor, rng: Tensor) -> Tensor:
    """Standard normal noise, by the Box-Muller transform."""
    pairs = draws(rng, like.shape[0], 2 * like.shape[1]).to(like.dtype)
    radius = (-2 * ((pairs[:, 0::2] + 1) / DRAW_RANGE).log()).sqrt()
    return radius * (pairs[:, 1::2] * (2 * math.pi / DRAW_RANGE)).cos()
