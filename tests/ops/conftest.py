"""The places where an op can run: this CPU, a GPU simulated on it, and a real GPU."""

import contextlib
import importlib.util
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from vqafast.ops import native
from vqafast.ops.region_attention import fused as attention

HERE = Path(__file__).parent
CSRC = HERE.parents[1] / "csrc"


@dataclass(frozen=True)
class Backend:
    name: str
    device: str

    @property
    def simulated(self):
        return self.name == "simulated_gpu"


@pytest.fixture(scope="session")
def simulated_cuda(tmp_path_factory):
    """The CUDA extension's own source, built for the host."""
    path = tmp_path_factory.mktemp("simulated") / "_simulated.so"
    includes = [HERE / "simulated_cuda", CSRC, sysconfig.get_path("include")]
    naming = ['-DVQ_MODULE_NAME="_simulated"', "-DVQ_MODULE_INIT=PyInit__simulated"]
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
    source = ["-x", "c++", CSRC / "cuda" / "module.cu"]
    subprocess.run(
        ["c++", *flags, *naming, *(f"-I{folder}" for folder in includes), *source, "-o", path],
        check=True,
    )
    return importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("_simulated", path)
    )


@pytest.fixture(params=["cpu", "cuda" if torch.cuda.is_available() else "simulated_gpu"])
def backend(request, monkeypatch):
    """`simulated_gpu` gives CPU tensors to the CUDA executor and to Triton's interpreter."""
    if request.param == "simulated_gpu":
        module = request.getfixturevalue("simulated_cuda")
        monkeypatch.setitem(native.LAUNCHERS, "cpu", native.LAUNCHERS["cuda"])
        monkeypatch.setitem(attention.KERNELS, "cpu", attention.KERNELS["cuda"])
        monkeypatch.setattr(native, "_cuda_module", lambda: module)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
        monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
    return Backend(request.param, "cuda" if request.param == "cuda" else "cpu")


@pytest.fixture(autouse=True)
def unwritten_memory_is_nan():
    """In deterministic mode torch fills every `empty` tensor with NaN."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    yield
    torch.use_deterministic_algorithms(False)
