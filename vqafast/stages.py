"""Named ranges around the stages of a step, for NVTX and for torch's profiler."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import nvtx
import torch

PREFIX = "vqafast/"
_UNMARKED = nullcontext()
_marking = False


def stage(name: str) -> AbstractContextManager[None]:
    """Does nothing outside `marking_stages`."""
    return _marked(name) if _marking else _UNMARKED


@contextmanager
def marking_stages() -> Iterator[None]:
    global _marking
    before, _marking = _marking, True
    try:
        yield
    finally:
        _marking = before


@contextmanager
def _marked(name: str) -> Iterator[None]:
    with nvtx.annotate(name, domain="vqafast"), torch.profiler.record_function(PREFIX + name):
        yield
