"""A sweep of the GPU kernels' launch shapes. Each is checked against the reference, then timed."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from benchmarks.measures import take_turns
from benchmarks.runners import captured, runner
from benchmarks.workloads import SIZES
from tests.ops.cuda_builds import built_for_card, built_for_host, simulate_gpu
from vqafast import functional, reference
from vqafast.ops import native
from vqafast.ops.region_attention import fused as attention
from vqafast.ops.trials import TRIALS, Draw

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
# Rows, columns, step, warps and stages. In each list, what is installed comes first.
PRODUCT_TILES = [
    (128, 128, 64, 8, 3),
    *((128, 128, 64, warps, stages) for warps, stages in [(8, 4), (4, 3), (4, 4)]),
    *((128, 128, step, 8, stages) for step, stages in [(32, 4), (128, 3)]),
    *((128, 256, 64, 8, stages) for stages in (3, 4)),
    *((256, 128, 64, 8, stages) for stages in (3, 4)),
    (64, 256, 64, 4, 3),
    (64, 128, 64, 4, 4),
]
# Entries and warps.
REGION_TILES = [(4096, 8), (2048, 4), (4096, 4), (8192, 4), (8192, 8), (16384, 8)]
BLOCK_THREADS = [256, 128, 512]
# Each timed case, with the ops that are checked first.
ROW_CASES = {
    "dcce_loss": ["dcce_loss"],
    "spherical_loss": ["spherical_loss"],
    "question_gru": ["question_gru"],
    "step_mscd": ["row_cross_entropy", "dropout"],
}

pytestmark = pytest.mark.usefixtures("gpu_or_rehearsal")


def joined(shape):
    return "x".join(map(str, shape))


def assert_agrees(*functions):
    """In fp16, which takes the same tiles as bf16 and which Triton's interpreter has."""
    sizes = replace(SIZES[""], batch=9, images=5)
    for trial in TRIALS:
        if trial.function in functions:
            arguments = trial.arguments(Draw(sizes, torch.float16, DEVICE))
            assert trial.disagreement(functional, reference, arguments) is None


def durations_of(case):
    return take_turns({case: runner(case, "", "vqafast").timed})[case]


@pytest.fixture
def triton_launch(monkeypatch):
    if not ON_GPU:
        monkeypatch.setitem(attention.KERNELS, "cpu", attention.KERNELS["cuda"])
    from vqafast.ops.region_attention import triton_launch

    return triton_launch


def time_attention(record, group, shape):
    from triton import OutOfResources

    try:
        assert_agrees("region_attention")
    except OutOfResources as error:
        pytest.skip(str(error))
    record(group, joined(shape), durations_of("region_attention"))


@pytest.mark.parametrize("variant", PRODUCT_TILES, ids=joined)
def test_product_tile(record, monkeypatch, triton_launch, variant):
    names = "ROWS", "COLUMNS", "STEP", "num_warps", "num_stages"
    monkeypatch.setattr(triton_launch, "ALIGNED_TILE", dict(zip(names, variant, strict=True)))
    time_attention(record, "launch_product_tile", variant)


@pytest.mark.parametrize("variant", REGION_TILES, ids=joined)
def test_region_tile(record, monkeypatch, triton_launch, variant):
    monkeypatch.setattr(triton_launch, "REGION_TILE", triton_launch.RegionTile(*variant))
    time_attention(record, "launch_region_tile", variant)


@pytest.mark.usefixtures("triton_launch")
@pytest.mark.parametrize("variant", ["our whole forward", "cuBLAS's product alone"])
def test_projection_beside_cublas(record, variant):
    """What it would cost to hand the product to cuBLAS and score in a second kernel."""
    trial = next(trial for trial in TRIALS if trial.function == "region_attention")
    sizes = replace(SIZES[""], images=SIZES[""].batch)
    x = trial.arguments(Draw(sizes, torch.float16, DEVICE))
    x |= {"image_index": None, "region_counts": None}
    call = partial(torch.nn.functional.linear, x["features"], x["proj_weight"], x["proj_bias"])
    if variant == "our whole forward":
        call = partial(functional.region_attention, **x)
    call = captured(call) if ON_GPU else call
    record("launch_projection", variant, take_turns({variant: call})[variant])


@pytest.fixture(scope="module", params=BLOCK_THREADS)
def executor(request, tmp_path_factory):
    build = built_for_card if ON_GPU else built_for_host
    folder = tmp_path_factory.mktemp("executor")
    return request.param, build(folder, f"-DVQ_BLOCK_THREADS={request.param}")


@pytest.mark.parametrize("case", ROW_CASES)
def test_block_threads(record, monkeypatch, executor, case):
    threads, module = executor
    if ON_GPU:
        monkeypatch.setattr(native, "_cuda_module", lambda: module)
    else:
        simulate_gpu(monkeypatch, module)
    assert_agrees(*ROW_CASES[case])
    record(f"launch_threads_{case}", str(threads), durations_of(case))
