"""The places where an op can run: this CPU, a GPU simulated on it, and a real GPU."""

from dataclasses import dataclass

import pytest
import torch

from tests.ops.cuda_builds import built_for_host, simulate_gpu


@dataclass(frozen=True)
class Backend:
    name: str
    device: str

    @property
    def simulated(self):
        return self.name == "simulated_gpu"


@pytest.fixture(scope="session")
def simulated_cuda(tmp_path_factory):
    return built_for_host(tmp_path_factory.mktemp("simulated"))


@pytest.fixture(params=["cpu", "cuda" if torch.cuda.is_available() else "simulated_gpu"])
def backend(request, monkeypatch):
    if request.param == "simulated_gpu":
        simulate_gpu(monkeypatch, request.getfixturevalue("simulated_cuda"))
    return Backend(request.param, "cuda" if request.param == "cuda" else "cpu")


@pytest.fixture(autouse=True)
def unwritten_memory_is_nan():
    """In deterministic mode torch fills every `empty` tensor with NaN."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)
