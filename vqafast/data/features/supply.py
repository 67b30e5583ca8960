"""Brings a batch's regions to the device: from a resident part of the store, or from its file."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from vqafast.data.features.store import FeatureStore
from vqafast.devices import upload

READERS = 3
_UPLOAD_ROWS = 1 << 16


class FeatureSupply:
    """The store's first images stay on the device, as many as fit in `resident_bytes`."""

    def __init__(self, store: FeatureStore, device: torch.device, resident_bytes: int = 0) -> None:
        self.store, self.device = store, device
        self._readers = ThreadPoolExecutor(READERS, "vqafast-features")
        self._copies = torch.cuda.Stream(device) if device.type == "cuda" else None
        rows = store.rows_within(resident_bytes)
        self._resident = torch.empty(rows, store.width, dtype=torch.float16, device=device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            mapped = torch.from_numpy(store.values)[:rows]
        for start in range(0, rows, _UPLOAD_ROWS):
            self._resident[start : start + _UPLOAD_ROWS] = mapped[start : start + _UPLOAD_ROWS]

    def request(self, rows: NDArray[np.int64]) -> Callable[[], Tensor]:
        """Starts reading the store's rows [N, K], whose images are in the store's order.

        The function returned waits for them, and gives [N, K, D] in float16 on the device.
        """
        kept, streamed = np.split(rows, [np.searchsorted(rows[:, 0], len(self._resident))])
        if not len(streamed):
            return lambda: self._gather(kept)
        # torch recycles pinned buffers, each once the copy out of it has ended.
        staging = torch.empty(
            (*streamed.shape, self.store.width),
            dtype=torch.float16,
            pin_memory=self._copies is not None,
        )
        # NumPy lets go of the GIL, and only with mode="clip" writes straight to `out`.
        reading = self._readers.submit(
            np.take, self.store.values, streamed, 0, staging.numpy(), "clip"
        )

        def finish() -> Tensor:
            reading.result()
            arrived = self._copy_to_device(staging)
            return torch.cat([self._gather(kept), arrived]) if len(kept) else arrived

        return finish

    def _gather(self, rows: NDArray[np.int64]) -> Tensor:
        (places,) = upload([torch.from_numpy(rows)], self.device)
        return self._resident.index_select(0, places.flatten()).unflatten(0, rows.shape)

    def _copy_to_device(self, staging: Tensor) -> Tensor:
        """On a stream of its own, beside the steps that the GPU is still working through."""
        if self._copies is None:
            return staging
        with torch.cuda.stream(self._copies):
            arrived = staging.to(self.device, non_blocking=True)
        steps = torch.cuda.current_stream(self.device)
        steps.wait_stream(self._copies)
        arrived.record_stream(steps)
        return arrived
