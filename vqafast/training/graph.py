"""The training step as one CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from vqafast.data.batches import Batch, Labels
from vqafast.errors import VqaError
from vqafast.training.step import Step, TrainingStep

Losses = dict[str, Tensor]
Run = Callable[[], Losses]
Capture = Callable[[Run], tuple[Losses, Run]]
"""Runs a function once. Returns its result, and a replay of it on the same memory."""


class CudaCapture:
    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)

    def __call__(self, run: Run) -> tuple[Losses, Run]:
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        # The real run also compiles and loads whatever the capture will launch.
        with torch.cuda.stream(self._stream):
            first = run()
        usual.wait_stream(self._stream)
        try:
            # NCCL's watchdog thread queries events, which would void a capture in the global mode.
            capturing = torch.cuda.graph(graph, None, self._stream, "thread_local")
            with torch.cuda.device(self._device), capturing:
                recorded = run()
        except RuntimeError as error:
            raise VqaError(f"the step cannot be captured; use --no-graph ({error})") from error

        def replay() -> Losses:
            graph.replay()
            return recorded

        return first, replay


class CapturedStep:
    """Replays batches of the fixed shape, and runs any other as it comes.

    Each epoch is captured anew, so schedules can be plain Python that `start_epoch` moves on.
    """

    replays = True

    def __init__(self, step: Step, capture: Capture) -> None:
        self._step, self._capture, self.hardware = step, capture, step.hardware
        self._replay: Run | None = None
        self._inputs: list[Tensor] = []

    def start_epoch(self, epoch: int) -> None:
        self._replay = None
        self._step.start_epoch(epoch)

    def __call__(self, batch: Batch, labels: Labels) -> Losses:
        if not batch.fixed_shape:
            return self._step(batch, labels)
        if self._replay is None:
            given = batch.in_dtype(self.hardware.dtype), labels
            held = tree_map_only(Tensor, Tensor.clone, given)
            self._inputs = _tensors(held)
            losses, self._replay = self._capture(lambda: self._step(*held))
            return losses
        for place, tensor in zip(self._inputs, _tensors((batch, labels)), strict=True):
            place.copy_(tensor)
        return self._replay()


def _tensors(inputs: tuple[Batch, Labels]) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(inputs) if isinstance(leaf, Tensor)]


def can_capture(step: TrainingStep) -> bool:
    return step.hardware.device.type == "cuda" and step.is_fused and step.model.capturable


def captured(step: Step) -> Step:
    return CapturedStep(step, CudaCapture(step.hardware.device))


def captured_if_possible(step: TrainingStep) -> Step:
    return captured(step) if can_capture(step) else step
