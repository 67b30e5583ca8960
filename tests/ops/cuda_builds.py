"""The CUDA extension's source, built apart from the installed one: for a card or for the host."""

import contextlib
import importlib.util
import subprocess
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import torch

from vqafast.ops import native
from vqafast.ops.region_attention import fused as attention

_HERE = Path(__file__).parent
_CSRC = _HERE.parents[1] / "csrc"
_COMMON = [
    *("-std=c++17", f"-I{_CSRC}", f"-I{sysconfig.get_path('include')}"),
    *('-DVQ_MODULE_NAME="_apart"', "-DVQ_MODULE_INIT=PyInit__apart", _CSRC / "cuda" / "module.cu"),
]


def nvcc(card, out, *flags):
    """Returns what the compiler printed."""
    command = ["nvcc", "-O3", f"-arch=sm_{card}", *flags, *_COMMON, "-o", out]
    return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)


def built_for_card(folder, *flags):
    card = "{}{}".format(*torch.cuda.get_device_capability())
    nvcc(card, folder / "_apart.so", "-shared", "-Xcompiler=-fPIC,-fvisibility=hidden", *flags)
    return _loaded(folder)


def built_for_host(folder, *flags):
    host = ["-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-x", "c++"]
    command = ["c++", *host, f"-I{_HERE / 'simulated_cuda'}", *flags, *_COMMON]
    subprocess.run([*command, "-o", folder / "_apart.so"], check=True)
    return _loaded(folder)


def _loaded(folder):
    spec = importlib.util.spec_from_file_location("_apart", folder / "_apart.so")
    return importlib.util.module_from_spec(spec)


def simulate_gpu(monkeypatch, module):
    """Gives CPU tensors to the CUDA executor in `module`, and to Triton's interpreter."""
    monkeypatch.setitem(native.LAUNCHERS, "cpu", native.LAUNCHERS["cuda"])
    monkeypatch.setitem(attention.KERNELS, "cpu", attention.KERNELS["cuda"])
    monkeypatch.setattr(native, "_cuda_module", lambda: module)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    monkeypatch.setattr(torch.cuda, "device", lambda _: contextlib.nullcontext())
