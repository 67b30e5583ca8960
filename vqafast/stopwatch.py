"""Adds up spans of a device's own time, without making a GPU wait."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# The host gets at most this many spans ahead of a GPU, which bounds the batches held for it.
_MOST_PENDING = 2


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self._device, self._seconds = device, 0.0
        self._pending: deque[tuple[torch.cuda.Event, torch.cuda.Event]] = deque()

    @contextmanager
    def running(self) -> Iterator[None]:
        if self._device.type == "cuda":
            self._settle(_MOST_PENDING)
            started = self._mark()
            yield
            self._pending.append((started, self._mark()))
        else:
            self._seconds -= time.perf_counter()
            yield
            self._seconds += time.perf_counter()

    def seconds(self) -> float:
        self._settle(0)
        return self._seconds

    def _mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self._device))
        return event

    def _settle(self, left: int) -> None:
        while len(self._pending) > left:
            started, ended = self._pending.popleft()
            ended.synchronize()
            self._seconds += started.elapsed_time(ended) / 1000
