"""Decides how much of the feature store stays on the device."""

from dataclasses import dataclass

import torch
from rich.filesize import decimal

from vqafast.data.features.store import FeatureStore
from vqafast.devices import Hardware
from vqafast.errors import VqaError
from vqafast.methods import Method

_GB = 1e9
# A float32 value, its two moments and its gradient.
_BYTES_A_PARAMETER = 16
# A step's own features, those on their way, and its activations, measured in batches of features.
# A captured and an uncaptured step each keep their own, and the allocator wastes some.
_BATCHES_IN_RESERVE = 24
_LIBRARY_BYTES = 1 << 30


@dataclass(frozen=True)
class MemoryPlan:
    device: torch.device
    store_bytes: int
    resident_bytes: int
    model_bytes: int
    reserve_bytes: int

    def __str__(self) -> str:
        streamed = self.store_bytes - self.resident_bytes
        return (
            f"Memory on {self.device}: {decimal(self.model_bytes)} of model and optimizer, up to "
            f"{decimal(self.reserve_bytes)} for steps, {decimal(self.resident_bytes)} of resident "
            f"features; {decimal(streamed)} of features are streamed from their file"
        )


def plan_memory(
    model: Method, store: FeatureStore, hardware: Hardware, resident_gb: float | None = None
) -> MemoryPlan:
    """By default a GPU keeps what fits. A CPU keeps none, as the system caches the mapped file."""
    device = hardware.device
    model_bytes = _BYTES_A_PARAMETER * sum(parameter.numel() for parameter in model.parameters())
    widest = max(store.width, model.recipe.hidden)
    batch = model.recipe.batch_size * int(store.region_counts.max()) * widest
    reserve = _BATCHES_IN_RESERVE * batch * hardware.dtype.itemsize
    room = 0.0
    if device.type == "cuda":
        reserve += _LIBRARY_BYTES
        room = torch.cuda.mem_get_info(device)[0] - model_bytes - reserve
    if resident_gb is not None:
        if not resident_gb >= 0:
            raise VqaError(f"--resident-gb must be 0 or more, not {resident_gb}")
        room = resident_gb * _GB
    rows = store.rows_within(int(min(room, store.values.nbytes)))
    return MemoryPlan(device, store.values.nbytes, 2 * store.width * rows, model_bytes, reserve)
