"""The processes that torchrun started for one job."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from vqafast.console import console
from vqafast.devices import Hardware, choose_device, choose_hardware
from vqafast.errors import VqaError

Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    """Every process must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes files and prints."""
        return self.rank == 0

    def add_up(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def follow_leader(self, tensor: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            dist.broadcast(tensor, 0)
        return tensor

    def from_leader(self, work: Callable[[], Result]) -> Result:
        """The leader does the work, and every process gets its result or its fault."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = work()
            except (VqaError, OSError) as error:
                outcome[1] = str(error)
        dist.broadcast_object_list(outcome, 0)
        if outcome[1] is not None:
            raise VqaError(outcome[1])
        return outcome[0]

    def agrees_on(self, value: object) -> bool:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return all(other == value for other in values)


ALONE = Team()


def launched_team() -> Team:
    size = int(os.environ.get("WORLD_SIZE", 1))
    return Team(int(os.environ["RANK"]), size) if size > 1 and "RANK" in os.environ else ALONE


@contextmanager
def joined(device: str, precision: str) -> Iterator[tuple[Team, Hardware]]:
    """Under torchrun, each process takes the GPU of its local rank."""
    team = launched_team()
    if team.size > 1 and choose_device(device).type == "cuda":
        if ":" in device:
            raise VqaError("under torchrun, choose the GPUs with CUDA_VISIBLE_DEVICES")
        device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        torch.cuda.set_device(choose_device(device))
    hardware = choose_hardware(device, precision)
    if team.size > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if hardware.device.type == "cuda" else "gloo")
        # The group serves every run of this process.
        atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
    was_quiet, console.quiet = console.quiet, console.quiet or not team.leads
    try:
        yield team, hardware
    finally:
        console.quiet = was_quiet
