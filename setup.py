"""Builds the native modules with ninja: one for each CPU instruction set, and one for CUDA.

CUDA is built with the nvcc on the PATH or, without one, with NVIDIA's compiler wheels. If that
fails the CPU modules are installed alone. VQAFAST_CUDA=1 makes the failure fatal, and
VQAFAST_CUDA=0 does not try. CXX and CXXFLAGS choose the CPU modules' compiler and add to its flags.
"""

import os
import platform
import re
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
INSTRUCTION_SETS = {"_cpu_generic": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["_cpu_avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["_cpu_avx512"] = [
        "-mfma",
        *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl")),
    ]
HOST_FLAGS = ["-fPIC", "-fvisibility=hidden"]

CUDA = os.environ.get("VQAFAST_CUDA")
# Machine code for one card runs on the later cards of the same major version.
CUDA_ARCHITECTURES = [70, 75, 80, 90, 100, 120]
# The oldest compiler of the CUDA version that torch's own wheels need a driver for.
COMPILER_WHEELS = "cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]==13.0.*; sys_platform == 'linux'"


def installed_nvcc() -> list[str]:
    """nvcc also links, so it finds its own toolkit even behind a wrapper script."""
    if not shutil.which("nvcc"):
        return []
    release = re.search(r"release (\d+)", subprocess.getoutput("nvcc --version"))
    return ["nvcc"] if release and int(release[1]) >= 12 else []


def nvcc_from_wheels() -> list[str]:
    for folder in sys.path:
        if (nvcc := Path(folder, "nvidia/cu13/bin/nvcc")).is_file():
            return [str(nvcc), f"-L{nvcc.parents[1] / 'lib'}"]
    return []


def cuda_command() -> list[str]:
    nvcc = installed_nvcc() or nvcc_from_wheels()
    if not nvcc:
        return ["sh", "-c", "echo 'no nvcc of CUDA 12 or later was found'; exit 1"]
    known = subprocess.check_output([nvcc[0], "--list-gpu-code"], text=True).split()
    cards = [card for card in CUDA_ARCHITECTURES if f"sm_{card}" in known]
    targets = [f"-gencode=arch=compute_{card},code=sm_{card}" for card in cards]
    future_cards = f"-gencode=arch=compute_{cards[-1]},code=compute_{cards[-1]}"
    return [*nvcc, "--threads=0", f"-Xcompiler={','.join(HOST_FLAGS)}", *targets, future_cards]


def cpu_command(instruction_flags: list[str]) -> list[str]:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    # No fast-math: NaN has to pass through.
    arithmetic = ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
    general = ["-fopenmp", "-fno-strict-aliasing", "-Wall", *HOST_FLAGS]
    return [
        *compiler,
        *general,
        *arithmetic,
        *instruction_flags,
        *shlex.split(os.environ.get("CXXFLAGS", "")),
    ]


def command_for(name: str) -> list[str]:
    return [
        *(cuda_command() if name == "_cuda" else cpu_command(INSTRUCTION_SETS[name])),
        *("-std=c++17", "-O3", "-shared", "-DPy_LIMITED_API=0x030B0000"),
        *(f"-I{SOURCES}", f"-I{sysconfig.get_path('include')}"),
        *(f'-DVQ_MODULE_NAME="{name}"', f"-DVQ_MODULE_INIT=PyInit_{name}"),
    ]


class BuildWithNinja(build_ext):
    def run(self) -> None:
        super().run()
        # Python started in the checkout imports the checkout, even after `pip install .`.
        self.copy_extensions_to_source()

    def build_extensions(self) -> None:
        folder = Path(self.build_temp)
        folder.mkdir(parents=True, exist_ok=True)
        every_source = [str(path) for path in SOURCES.rglob("*") if path.is_file()]
        outputs = [Path(self.get_ext_fullpath(module.name)).resolve() for module in self.extensions]
        with (folder / "build.ninja").open("w") as file:
            plan = ninja_syntax.Writer(file)
            # The old module goes first, so that a failed build cannot leave a stale one.
            plan.rule("module", "rm -f $out && $compiler $in -o $out")
            for module, output in zip(self.extensions, outputs, strict=True):
                compiler = ninja_syntax.escape(
                    shlex.join(command_for(module.name.rpartition(".")[2]))
                )
                source = str(Path(module.sources[0]).resolve())
                plan.build(
                    str(output), "module", source, every_source, variables={"compiler": compiler}
                )
        subprocess.run(["ninja", "-k0", "-C", folder], check=False)
        for module, output in zip(self.extensions, outputs, strict=True):
            if not output.exists() and not module.optional:
                sys.exit(f"{module.name} did not build; the compiler's errors are above")


modules = [
    Extension(f"vqafast.ops.{name}", ["csrc/cpu/module.cpp"], py_limited_api=True)
    for name in INSTRUCTION_SETS
]
if CUDA != "0":
    cuda = Extension(
        "vqafast.ops._cuda", ["csrc/cuda/module.cu"], py_limited_api=True, optional=CUDA != "1"
    )
    modules.insert(0, cuda)

setup(
    ext_modules=modules,
    cmdclass={"build_ext": BuildWithNinja},
    setup_requires=[] if CUDA == "0" or installed_nvcc() else [COMPILER_WHEELS],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
