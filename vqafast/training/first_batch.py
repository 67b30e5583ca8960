"""Checks the fused kernels, and a GPU's graph replay, on a run's own first questions."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.loader import fixed_shapes
from vqafast.devices import Hardware
from vqafast.errors import VqaError
from vqafast.methods import Method
from vqafast.nn import use_reference
from vqafast.ops.optimizer import trial
from vqafast.training.graph import captured_if_possible
from vqafast.training.job import Job
from vqafast.training.step import Step, TrainingStep

# The references hold every B x K x H product, so only this much of the batch is checked.
_CHECKED_QUESTIONS = 32
# Rounding alone can flip a ReLU, which moves a gradient by far more than the rounding itself.
_FLIPPED_SHARE = 0.01
# A narrow model can meet a flip beyond even that, so only a fault on this many samples counts.
_SAMPLES = 5
_FP16_LOSS_SCALE = 128.0
_REPLAYED_STEPS = 4


def check_first_batch(job: Job, graph: bool) -> None:
    """Raises on a disagreement. It leaves the model and the random generators as they were."""
    device = job.hardware.device
    for sample in range(_SAMPLES):
        if (fault := _loss_fault(job, sample)) is None:
            break
    if fault is None:
        fault = trial.disagreement(job.model.recipe.optimizer, job.hardware.dtype, device)
    if fault:
        raise VqaError(
            f"the fused kernels disagree with their references on {device}: {fault}. "
            "Run `vqafast doctor`, and train with --reference"
        )
    if graph and device.type == "cuda":
        check_replay(job, captured_if_possible)


def check_replay(job: Job, captured: Callable[[TrainingStep], Step]) -> None:
    """Raises unless a few replayed steps give the losses that launching them singly gives."""
    first = job.batch_rows(0)[0][: _CHECKED_QUESTIONS + _REPLAYED_STEPS - 1]
    size = max(1, len(first) - _REPLAYED_STEPS + 1)
    batches = [first[start : start + size] for start in range(len(first) - size + 1)]
    shapes = fixed_shapes(job.loader.split, batches, job.loader.plan)

    def curve(wrap: Callable[[TrainingStep], Step]) -> Tensor:
        step = wrap(TrainingStep(copy.deepcopy(job.model), job.hardware))
        step.start_epoch(job.model.recipe.epochs - 1)
        with _own_randomness(job.hardware, 0):
            return torch.stack(
                [step(*given)["total"].clone() for given in job.inputs(batches, shapes)]
            )

    replayed, launched = curve(captured), curve(lambda step: step)
    if not torch.allclose(replayed, launched, rtol=_FLIPPED_SHARE, equal_nan=True):
        raise VqaError(
            f"the captured step gives the losses {replayed.tolist()} instead of "
            f"{launched.tolist()}; train with --no-graph"
        )


def _loss_fault(job: Job, sample: int) -> str | None:
    """None if fused losses and gradients are about as near float32 as PyTorch's own are."""
    rows, hardware = job.batch_rows(sample)[0][:_CHECKED_QUESTIONS], job.hardware
    inputs = job.loader.batch(rows).in_dtype(hardware.dtype), job.loader.labels(rows)
    twin = copy.deepcopy(job.model).train()
    # The last epoch has every term on that a schedule brings in; the first, those that it drops.
    for epoch in {0, twin.recipe.epochs - 1}:
        twin.start_epoch(epoch)
        fused = _outcome(twin, hardware, sample, *inputs)
        use_reference(twin)
        plain = _outcome(twin, hardware, sample, *inputs)
        exact = _outcome(twin, Hardware(hardware.device, "fp32"), sample, *inputs)
        use_reference(twin, False)
        for name, value in exact.items():
            ours, theirs = (float((found[name] - value).norm()) for found in (fused, plain))
            allowed = 3 * theirs + _FLIPPED_SHARE * float(value.norm()) + 1e-5
            # A reference that is not finite is the loss's fault, which the loop reports.
            if plain[name].isfinite().all() and not ours <= allowed:
                return f"{name} is off by {ours:.3g}, where rounding explains {allowed:.3g}"
    return None


@contextmanager
def _own_randomness(hardware: Hardware, seed: int) -> Iterator[None]:
    gpus = [hardware.device] if hardware.device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def _outcome(
    model: Method, hardware: Hardware, seed: int, batch: Batch, labels: Labels
) -> dict[str, Tensor]:
    with _own_randomness(hardware, seed), hardware.autocast():
        losses = model.losses(batch.in_dtype(hardware.dtype), labels)
    scale = _FP16_LOSS_SCALE if hardware.precision == "fp16" else 1.0
    model.zero_grad()
    (scale * losses["total"]).backward()
    outcome = {f"the loss term {name!r}": loss.detach() for name, loss in losses.items()}
    for part, module in [*model.backbone.named_children(), *model.named_children()]:
        gradients = [p.grad.flatten() for p in module.parameters() if p.grad is not None]
        if gradients and module is not model.backbone:
            outcome[f"the gradient of {part}"] = torch.cat(gradients) / scale
    return outcome
