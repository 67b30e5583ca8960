"""Checks the fused kernels against the references on a run's own first batch."""

import copy

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.devices import Hardware
from vqafast.errors import VqaError
from vqafast.methods import Method
from vqafast.nn import use_reference

# The references hold every B x K x H product, so only this much of the batch is checked.
CHECKED_QUESTIONS = 32
# Rounding alone can flip a ReLU, which moves a gradient by far more than the rounding itself.
_FLIPPED_SHARE = 0.01
_FP16_LOSS_SCALE = 128.0


def check_first_batch(model: Method, hardware: Hardware, batch: Batch, labels: Labels) -> None:
    """Raises unless fused losses and gradients are about as near float32 as PyTorch's own are.

    It leaves the model and the random generators as they were.
    """
    twin = copy.deepcopy(model).train()
    # The last epoch has every term on that a schedule brings in; the first, those that it drops.
    for epoch in {0, model.recipe.epochs - 1}:
        twin.start_epoch(epoch)
        fused = _outcome(twin, hardware, batch, labels)
        use_reference(twin)
        plain = _outcome(twin, hardware, batch, labels)
        wide = batch._replace(features=batch.features.float())
        exact = _outcome(twin, Hardware(hardware.device, "fp32"), wide, labels)
        use_reference(twin, False)
        for name, value in exact.items():
            ours, theirs = (float((found[name] - value).norm()) for found in (fused, plain))
            allowed = 3 * theirs + _FLIPPED_SHARE * float(value.norm()) + 1e-5
            # A reference that is not finite is the loss's fault, which the loop reports.
            if plain[name].isfinite().all() and not ours <= allowed:
                raise VqaError(
                    f"the fused kernels disagree with their references on {hardware.device}: "
                    f"{name} is off by {ours:.3g}, where rounding explains {allowed:.3g}. "
                    "Run `vqafast doctor`, and train with --reference"
                )


def _outcome(model: Method, hardware: Hardware, batch: Batch, labels: Labels) -> dict[str, Tensor]:
    gpus = [hardware.device] if hardware.device.type == "cuda" else []
    with torch.random.fork_rng(gpus), hardware.autocast():
        losses = model.losses(batch, labels)
    scale = _FP16_LOSS_SCALE if hardware.precision == "fp16" else 1.0
    model.zero_grad()
    (scale * losses["total"]).backward()
    outcome = {f"the loss term {name!r}": loss.detach() for name, loss in losses.items()}
    for part, module in [*model.backbone.named_children(), *model.named_children()]:
        gradients = [p.grad.flatten() for p in module.parameters() if p.grad is not None]
        if gradients and module is not model.backbone:
            outcome[f"the gradient of {part}"] = torch.cat(gradients) / scale
    return outcome
