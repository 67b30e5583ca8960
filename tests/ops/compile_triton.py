"""Compiles every configuration that the launcher can choose for one card, and prints a report.

It runs in a process of its own, since Triton's interpreter replaces the compiler at import.
"""

import json
import re
import subprocess
import sys
import tempfile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from vqafast import functional
from vqafast.ops.region_attention import fused, triton_launch
from vqafast.ops.trials import TRIALS, Draw, Sizes

POINTERS = {
    torch.float32: "*fp32",
    torch.bfloat16: "*bf16",
    torch.float16: "*fp16",
    torch.int64: "*i64",
}


class Compiling:
    """Stands in for a kernel, and specialises its arguments as a real launch does."""

    def __init__(self, kernel, card, reports):
        self.kernel, self.card, self.reports = kernel, card, reports
        self.arg_names = kernel.arg_names

    def __getitem__(self, grid):
        return self.compile

    def compile(self, **arguments):
        options = {key: arguments.pop(key) for key in list(arguments) if key.startswith("num_")}
        signature, constants, attributes = {}, {}, {}
        for index, name in enumerate(self.arg_names):
            value = arguments[name]
            is_tensor = isinstance(value, torch.Tensor)
            if self.kernel.params[index].is_constexpr or (not is_tensor and value in (None, 1)):
                signature[name], constants[name] = "constexpr", value
                continue
            signature[name] = POINTERS[value.dtype] if is_tensor else "i32"
            if is_tensor or value % 16 == 0:
                attributes[(index,)] = [["tt.divisibility", 16]]
        key = str((self.kernel.__name__, signature, constants, attributes))
        if key in self.reports:
            return
        source = ASTSource(self.kernel, signature, constants, attributes)
        compiled = triton.compile(source, target=GPUTarget("cuda", self.card, 32), options=options)
        self.reports[key] = {
            "kernel": self.kernel.__name__,
            "dtype": signature.get("projection", signature.get("features")),
            "aligned": arguments.get("hidden", arguments.get("depth")) % 16 == 0,
            "constants": constants,
            "shared": compiled.metadata.shared,
            "tensor_cores": "mma" in compiled.asm["ptx"],
            **resources(compiled.asm["cubin"]),
        }


def resources(cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    return {name.lower(): int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK")}


def main(card):
    reports = {}
    for name in (
        "project_and_score",
        "softmax_and_pool",
        "score_gradients",
        "projection_gradients",
    ):
        setattr(
            triton_launch.kernels,
            name,
            Compiling(getattr(triton_launch.kernels, name), card, reports),
        )
    fused.KERNELS["cpu"] = fused.KERNELS["cuda"]
    trial = next(trial for trial in TRIALS if trial.function == "region_attention")

    def launch(dtype, regions=36, width=256, **changes):
        sizes = Sizes(
            regions=regions, feature_width=width, hidden=width, images=3 if width > 1 else 1
        )
        trial.run(functional, trial.arguments(Draw(sizes, dtype, "cpu")) | changes)

    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        for regions in (10, 20, 36, 100):
            launch(dtype, regions)
    launch(torch.bfloat16, dropout=0.0, region_counts=None)
    launch(torch.bfloat16, width=37)
    launch(torch.bfloat16, regions=1, width=1)
    torch.set_float32_matmul_precision("high")
    launch(torch.float32)
    json.dump(list(reports.values()), sys.stdout)


if __name__ == "__main__":
    main(int(sys.argv[1]))
