"""What makes a run depend on its seed alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.utils.deterministic


def seed_epoch(seed: int, epoch: int, rank: int) -> None:
    """Each epoch starts its own stream, so a resumed run needs no generator's state."""
    stream = np.random.SeedSequence(seed, spawn_key=(epoch, rank))
    torch.manual_seed(int(stream.generate_state(1, np.uint64)[0]))


@contextmanager
def fixed_order_sums(device: torch.device, required: bool) -> Iterator[None]:
    """Has torch avoid atomic sums: always on a CPU, where that is free, else only if required."""
    settings = torch.utils.deterministic
    mode = torch.get_deterministic_debug_mode()
    fills = settings.fill_uninitialized_memory  # type: ignore[attr-defined]
    if required or device.type == "cpu":
        # cuBLAS's condition for repeatable products on more than one stream.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.set_deterministic_debug_mode("error" if required else "warn")
        settings.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        settings.fill_uninitialized_memory = fills  # type: ignore[attr-defined]
