"""What every fused op owes to the models that it is dropped into."""

import copy
import dataclasses
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from tests.ops.helpers import (
    DTYPES,
    assert_accurate,
    assert_same,
    draw,
    every_differentiable_op,
    every_op,
)
from vqafast import functional, reference
from vqafast.ops.trials import Draw, Sizes, cotangent, named_outputs


def call(trial, arguments):
    return named_outputs(getattr(functional, trial.function)(**arguments))


def with_gradients(trial, arguments):
    return [arguments[name].requires_grad_() for name in trial.differentiable]


class RecordOperators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "vqafast":
            self.calls.append((operator, tree_map_only(torch.Tensor, torch.Tensor.detach, args)))
        return operator(*args, **(kwargs or {}))


@every_op
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_accuracy(trial, backend, dtype):
    with RecordOperators() as record:
        assert_accurate(trial, draw(trial, backend, dtype))
    assert len(record.calls) == (2 if trial.differentiable else 1), "the fused path was not taken"


@every_op
@pytest.mark.parametrize("width", [1, 35, 37, 3129, 100_000])
def test_widths(trial, backend, width):
    narrow = min(width, 300 if backend.simulated else 1100)
    assert_accurate(
        trial, draw(trial, backend, batch=2, answers=width, hidden=narrow, feature_width=narrow)
    )


@every_op
def test_any_shape(trial, backend):
    small = backend.simulated

    @settings(max_examples=4 if small else 25)
    @given(
        batch=st.integers(1, 4 if small else 70),
        # With one answer every gradient is a cancellation to 0; test_widths has that case.
        answers=st.integers(2, 700),
        types=st.integers(1, 9),
        images=st.integers(1, 5),
        regions=st.integers(1, 100),
        feature_width=st.integers(1, 150),
        hidden=st.integers(1, 150),
        seed=st.integers(0, 1000),
    )
    def check(**sizes):
        assert_accurate(trial, draw(trial, backend, **sizes))

    check()


@every_op
def test_large_batch(trial, backend, monkeypatch):
    if backend.simulated:
        # A few rows then share a block, as they do in a large batch.
        monkeypatch.setattr("vqafast.ops.native._MOST_GROUPS", 2)
        monkeypatch.setattr("vqafast.ops.spherical.fused._MOST_GROUPS", {"cpu": 2})
    assert_accurate(trial, draw(trial, backend, batch=7 if backend.simulated else 4096))


@every_op
def test_empty_batch_is_as_in_pytorch(trial, backend):
    arguments = draw(trial, backend, batch=0)
    torch.testing.assert_close(
        trial.run(functional, arguments), trial.run(reference, arguments), equal_nan=True
    )


@every_op
@pytest.mark.parametrize("layout", ["transposed", "sliced"])
def test_strided_arguments(trial, backend, layout):
    def restride(tensor):
        if layout == "transposed":
            reverse = list(range(tensor.dim()))[::-1]
            return tensor.permute(reverse).contiguous().permute(reverse)
        roomy = tensor.new_zeros([2 * size + 1 for size in tensor.shape])
        steps = [slice(1, None, 2)] * tensor.dim()
        if tensor.dim() > 1:
            steps[-1] = slice(1, 1 + tensor.shape[-1])
        return roomy[tuple(steps)].copy_(tensor)

    arguments = draw(trial, backend)
    strided = tree_map_only(torch.Tensor, restride, arguments)
    torch.testing.assert_close(trial.run(functional, strided), trial.run(functional, arguments))


@every_op
def test_rows_past_two_to_the_31(trial, backend):
    arguments = draw(trial, backend, torch.float16, batch=3, images=3, regions=1)
    name, first = next(iter(arguments.items()))
    torch.use_deterministic_algorithms(False)  # Filling it would touch all 4 GB.
    far_apart = torch.empty_strided(
        first.shape, [2**30] * (first.dim() - 1) + [1], dtype=first.dtype, device=first.device
    )
    torch.testing.assert_close(
        call(trial, arguments | {name: far_apart.copy_(first)}), call(trial, arguments)
    )


@every_differentiable_op
def test_backward_twice_leaves_everything_intact(trial, backend):
    arguments = draw(trial, backend)
    before = copy.deepcopy(arguments)
    leaves = with_gradients(trial, arguments)
    outputs = [output for output in call(trial, arguments).values() if output.requires_grad]
    upstream = [cotangent(output) for output in outputs]
    torch.autograd.backward(outputs, upstream, retain_graph=True)
    once = [leaf.grad.clone() for leaf in leaves]
    torch.autograd.backward(outputs, upstream)
    torch.testing.assert_close([leaf.grad for leaf in leaves], [2 * gradient for gradient in once])
    assert_same(arguments, before)
    assert_same(upstream, [cotangent(output) for output in outputs])


@every_differentiable_op
@pytest.mark.parametrize("upstream", [0.0, -3.0, 65536.0])
def test_upstream_gradient_reaches_every_term(trial, backend, upstream):
    assert_accurate(trial, draw(trial, backend), upstream)


@every_differentiable_op
def test_broadcast_upstream_gradient_and_one_unused_output(trial, backend):
    gradients = []
    for forms in (functional, reference):
        arguments = draw(trial, backend)
        leaves = with_gradients(trial, arguments)
        first = next(iter(named_outputs(getattr(forms, trial.function)(**arguments)).values()))
        gradients.append(torch.autograd.grad(first.sum(), leaves))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-5)


@every_differentiable_op
def test_loss_scaling_rescues_small_fp16_gradients(trial, backend):
    arguments = draw(trial, backend, torch.float16, answers=3129)
    fused, plain = (
        trial.run(forms, arguments, upstream=1024.0) for forms in (functional, reference)
    )
    for name in fused:
        # A value on the edge of underflow may round either way.
        assert (fused[name] == 0).sum() <= (plain[name] == 0).sum() + fused[name].numel() // 1000, (
            name
        )


@every_differentiable_op
def test_each_input_can_be_the_only_one_that_learns(trial, backend):
    everything = trial.run(functional, draw(trial, backend))
    for name in trial.differentiable:
        alone = dataclasses.replace(trial, differentiable=(name,))
        gradient = alone.run(functional, draw(trial, backend))[f"grad_{name}"]
        torch.testing.assert_close(gradient, everything[f"grad_{name}"])


@every_differentiable_op
def test_result_can_be_changed_in_place(trial, backend):
    arguments = draw(trial, backend)
    leaves = with_gradients(trial, arguments)
    first = next(iter(call(trial, arguments).values()))
    whole = torch.autograd.grad(first.sum(), leaves, retain_graph=True)
    first /= 4
    torch.testing.assert_close(
        torch.autograd.grad(first.sum(), leaves), tuple(x / 4 for x in whole)
    )


@every_differentiable_op
def test_second_derivative(trial, backend):
    results = []
    for forms in (functional, reference):
        arguments = draw(trial, backend)
        leaves = with_gradients(trial, arguments)
        # One input is made to depend on another, as DCCE's two question logits do.
        last = trial.differentiable[-1]
        arguments[last] = arguments[last] + leaves[0].mean()
        first = next(iter(named_outputs(getattr(forms, trial.function)(**arguments)).values()))
        (gradient,) = torch.autograd.grad(first.square().sum(), leaves[0], create_graph=True)
        results.append([gradient, *torch.autograd.grad(gradient.square().sum(), leaves)])
    for fused, plain in zip(*results, strict=True):
        assert (fused - plain).norm() <= 1e-4 * plain.norm()


@every_op
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_autograd(trial, backend, mode):
    arguments = draw(trial, backend)
    expected = call(trial, arguments)
    with_gradients(trial, arguments)
    with mode():
        outputs = call(trial, arguments)
    assert_same(outputs, expected)
    assert not any(output.requires_grad for output in outputs.values())


@every_op
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_autocast_with_mixed_dtypes(trial, backend, dtype):
    narrow, wide = draw(trial, backend, dtype), draw(trial, backend, dtype)
    for index, (name, value) in enumerate(narrow.items()):
        if index % 2 and isinstance(value, torch.Tensor) and value.dtype == dtype:
            wide[name] = value.float()
    with torch.autocast(backend.device, dtype):
        assert_accurate(trial, wide)


@every_op
def test_repeats_exactly_on_any_number_of_threads(trial, backend):
    arguments = draw(trial, backend, batch=3 if backend.simulated else 100)
    first, threads = trial.run(functional, arguments), torch.get_num_threads()
    assert_same(trial.run(functional, arguments), first)
    # These ops' matrix products are torch's.
    if trial.function not in ("region_attention", "question_gru", "packed_gru"):
        torch.set_num_threads(3)
        try:
            assert_same(trial.run(functional, arguments), first)
        finally:
            torch.set_num_threads(threads)


@every_op
def test_default_rng_follows_torchs_generator(trial, backend):
    arguments = draw(trial, backend)
    is_random = arguments.pop("rng", None) is not None
    torch.manual_seed(1)
    first, second = trial.run(functional, arguments), trial.run(functional, arguments)
    torch.manual_seed(1)
    torch.testing.assert_close(trial.run(reference, arguments), first, rtol=1e-4, atol=1e-5)
    assert is_random != all(torch.equal(first[name], second[name]) for name in first)


@every_op
def test_operators_pass_opcheck(trial):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with RecordOperators() as record:
        trial.run(functional, trial.arguments(Draw(Sizes(), torch.float32, device)))
    torch.use_deterministic_algorithms(False)
    assert record.calls
    for operator, args in record.calls:
        torch.library.opcheck(operator, args, test_utils=("test_schema", "test_faketensor"))


@every_op
def test_compiles_as_one_graph(trial, backend):
    torch.compiler.reset()
    compiler = "aot_eager" if backend.simulated else "inductor"
    compiled = torch.compile(getattr(functional, trial.function), fullgraph=True, backend=compiler)
    # The second size makes the compiler trace again, with symbolic shapes.
    for batch in (3, 6):
        arguments = draw(trial, backend, batch=batch)
        actual = trial.run(SimpleNamespace(**{trial.function: compiled}), arguments)
        torch.testing.assert_close(actual, trial.run(functional, arguments))


@every_op
def test_forward_on_a_gpu_reads_nothing_back(trial, monkeypatch):
    """Fake CUDA tensors raise on a host read and on a mix of devices."""
    monkeypatch.setattr("vqafast.ops.native.obstacle", lambda _: None)
    monkeypatch.setattr("vqafast.ops.region_attention.fused.obstacle", lambda _: None)
    arguments = trial.arguments(Draw(Sizes(), torch.bfloat16, "cpu"))
    arguments.pop("rng", None)
    with FakeTensorMode(), RecordOperators() as record:
        fakes = tree_map_only(
            torch.Tensor, lambda t: torch.empty(t.shape, dtype=t.dtype, device="cuda"), arguments
        )
        assert all(output.is_cuda for output in call(trial, fakes).values())
    assert len(record.calls) == 1


@every_op
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_graph_replays_on_new_data_with_fresh_randomness(trial):
    static, fresh = (trial.arguments(Draw(Sizes(), torch.float32, "cuda", seed)) for seed in (0, 1))
    is_random = static.pop("rng", None) is not None
    fresh.pop("rng", None)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        trial.run(functional, static)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        captured = trial.run(functional, static)
    for old, new in zip(*map(torch.utils._pytree.tree_leaves, (static, fresh)), strict=True):
        if isinstance(old, torch.Tensor):
            old.copy_(new)
    torch.manual_seed(1)
    graph.replay()
    first = copy.deepcopy(captured)
    graph.replay()
    assert is_random != all(torch.equal(first[name], captured[name]) for name in first)
    torch.manual_seed(1)
    torch.testing.assert_close(first, trial.run(functional, fresh))


@every_op
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_its_tensors_device(trial):
    assert_accurate(trial, trial.arguments(Draw(Sizes(), torch.float32, "cuda:1")))
    assert torch.cuda.current_device() == 0
