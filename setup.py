"""Builds the native modules with ninja: one for each CPU instruction set, and one for CUDA.

VQAFAST_CUDA=0 leaves CUDA out and VQAFAST_CUDA=1 insists on it; by default it is built when nvcc
is on the PATH. CXX and CXXFLAGS choose the host compiler and add to its flags.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from ninja import ninja_syntax
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCES = Path(__file__).resolve().parent / "csrc"
INSTRUCTION_SETS = {"generic": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"]
# Machine code for one card runs on the later cards of the same major version.
CUDA_ARCHITECTURES = [70, 75, 80, 90, 100, 120]
HOST_FLAGS = ["-fPIC", "-fvisibility=hidden"]


def cpu_command(instruction_flags: list[str]) -> list[str]:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    # No fast-math: NaN has to pass through.
    arithmetic = ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
    extra = shlex.split(os.environ.get("CXXFLAGS", ""))
    general = ["-fopenmp", "-fno-strict-aliasing", "-Wall", *HOST_FLAGS]
    return [*compiler, *general, *arithmetic, *instruction_flags, *extra]


def cuda_command() -> list[str]:
    known = subprocess.check_output(["nvcc", "--list-gpu-code"], text=True).split()
    cards = [card for card in CUDA_ARCHITECTURES if f"sm_{card}" in known]
    targets = [f"-gencode=arch=compute_{card},code=sm_{card}" for card in cards]
    future_cards = f"-gencode=arch=compute_{cards[-1]},code=compute_{cards[-1]}"
    # nvcc also links, so it finds its own toolkit even behind a wrapper script.
    return ["nvcc", "--threads=0", f"-Xcompiler={','.join(HOST_FLAGS)}", *targets, future_cards]


def native_module(name: str, source: str, command: list[str]) -> Extension:
    flags = [
        *("-std=c++17", "-O3", "-shared", "-DPy_LIMITED_API=0x030B0000"),
        *(f"-I{SOURCES}", f"-I{sysconfig.get_path('include')}"),
        *(f'-DVQ_MODULE_NAME="{name}"', f"-DVQ_MODULE_INIT=PyInit_{name}"),
    ]
    return Extension(
        f"vqafast.ops.{name}",
        [f"csrc/{source}"],
        extra_compile_args=command + flags,
        py_limited_api=True,
    )


def native_modules() -> list[Extension]:
    modules = [
        native_module(f"_cpu_{name}", "cpu/module.cpp", cpu_command(flags))
        for name, flags in INSTRUCTION_SETS.items()
    ]
    wanted = os.environ.get("VQAFAST_CUDA")
    if wanted == "1" and not shutil.which("nvcc"):
        sys.exit("VQAFAST_CUDA=1, but nvcc is not on the PATH")
    if wanted != "0" and shutil.which("nvcc"):
        modules.insert(0, native_module("_cuda", "cuda/module.cu", cuda_command()))
    return modules


class BuildWithNinja(build_ext):
    def run(self) -> None:
        super().run()
        # Python started in the checkout imports the checkout, even after `pip install .`.
        self.copy_extensions_to_source()

    def build_extensions(self) -> None:
        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        every_source = [str(path) for path in SOURCES.rglob("*") if path.is_file()]
        with (folder / "build.ninja").open("w") as file:
            plan = ninja_syntax.Writer(file)
            plan.rule("module", "$compiler $in -o $out")
            for module in self.extensions:
                plan.build(
                    str(Path(self.get_ext_fullpath(module.name)).resolve()),
                    "module",
                    str(Path(module.sources[0]).resolve()),
                    implicit=every_source,
                    variables={
                        "compiler": ninja_syntax.escape(shlex.join(module.extra_compile_args))
                    },
                )
        subprocess.run(["ninja", "-C", folder], check=True)


setup(
    ext_modules=native_modules(),
    cmdclass={"build_ext": BuildWithNinja},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
