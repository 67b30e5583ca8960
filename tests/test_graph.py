"""The captured step equals the plain one. On a CPU, a tape of operators stands in for a graph."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from vqafast.devices import choose_hardware
from vqafast.errors import VqaError
from vqafast.methods import METHODS
from vqafast.training.first_batch import check_replay
from vqafast.training.graph import CapturedStep, CudaCapture
from vqafast.training.job import set_up
from vqafast.training.loop import fit
from vqafast.training.step import TrainingStep

SMALL = {"epochs": 4, "batch_size": 70, "hidden": 16, "embedding_width": 8}
aten = torch.ops.aten


class Tape(TorchDispatchMode):
    """As in a CUDA graph, a replay runs no Python of the step's and reuses the same memory."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}
        if operator is aten.index.Tensor:
            reads = any(index is not None and index.dtype == torch.bool for index in args[1])
        assert not reads, f"{operator} makes the host wait for the device"
        assert operator is not aten.lift_fresh.default, "a tensor is copied from the host"
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            given = args, kwargs or {}, result
            self.calls.append((operator, *tree_map_only(torch.Tensor, torch.Tensor.detach, given)))
        return result

    def replay(self):
        for operator, args, kwargs, recorded in self.calls:
            result = operator(*args, **kwargs)
            for place, value in zip(tree_leaves(recorded), tree_leaves(result), strict=True):
                if place is not None and place is not value:
                    place.copy_(value)


def capture_on_tape(run):
    with pytest.MonkeyPatch.context() as patch, Tape() as tape:
        # As on a GPU, ids are not looked at.
        patch.setattr("vqafast.ops.checks.can_look_at", lambda _: False)
        for host_read in ("tolist", "numpy"):
            patch.setattr(torch.Tensor, host_read, None, raising=False)
        losses = run()
    return losses, lambda: tape.replay() or losses


def captured(step, replays=None):
    device = step.hardware.device
    capture = CudaCapture(device) if device.type == "cuda" else capture_on_tape

    def counting(run):
        first, replay = capture(run)
        return first, lambda: replays.append(1) or replay()

    return CapturedStep(step, capture if replays is None else counting)


def job_of(scenes, method, precision="fp32", **settings):
    return set_up(scenes, method, choose_hardware("auto", precision), settings=SMALL | settings)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_replays_equal_plain_steps_through_schedules_and_short_batches(scenes, method, precision):
    replays, results = [], []
    for wrap in (lambda step: captured(step, replays), lambda step: step):
        job = job_of(scenes, method, precision)
        shapes, step = job.shapes(), wrap(TrainingStep(job.model, job.hardware))
        losses = []
        for epoch in range(4):
            step.start_epoch(epoch)
            batches = job.batch_rows(epoch)
            losses += [step(*given)["total"].clone() for given in job.inputs(batches, shapes)]
        results.append([losses, job.model.state_dict()])
    assert len(batches[-1]) < len(batches[0])
    assert len(replays) == 4 * (len(batches) - 2) > 0
    # A GPU's atomic sums differ in their last digit, which Adam magnifies.
    slack = 2e-2 if torch.cuda.is_available() else 0
    torch.testing.assert_close(*results, rtol=slack, atol=slack)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("grouped", [False, True])
def test_padding_to_fixed_shapes_keeps_the_curve(scenes, method, grouped):
    curves = []
    for wrap in (captured, lambda step: step):
        job = job_of(scenes, method, group_by_image=grouped)
        history = fit(job, wrap(TrainingStep(job.model, job.hardware)))
        curves.append([epoch.losses["total"] for epoch in history])
    assert curves[0] == pytest.approx(curves[1], rel=1e-4)


def test_training_stops_on_a_graph_that_ignores_its_inputs(scenes):
    job = job_of(scenes, "mscd")
    check_replay(job, captured)

    def stuck(run):
        losses = run()
        return losses, lambda: losses

    with pytest.raises(VqaError, match="--no-graph"):
        check_replay(job, lambda step: CapturedStep(step, stuck))
