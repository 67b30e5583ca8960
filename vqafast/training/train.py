"""The training job: from a prepared dataset to a run folder."""

from pathlib import Path
from typing import Any

import msgspec

from vqafast.checkpoint import Origin, save_checkpoint
from vqafast.console import console
from vqafast.devices import choose_hardware
from vqafast.evaluation.evaluate import Evaluation, evaluate_model
from vqafast.files import PathLike, new_folder, refuse_to_overwrite, write_json
from vqafast.training.first_batch import check_first_batch
from vqafast.training.graph import captured_if_possible
from vqafast.training.job import set_up
from vqafast.training.loop import fit
from vqafast.training.step import TrainingStep


def train(
    dataset: PathLike,
    method: str,
    out: PathLike,
    *,
    seed: int = 0,
    config: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    fused: bool = True,
    graph: bool = True,
    resident_gb: float | None = None,
    **settings: Any,
) -> Evaluation:
    """Trains `method`, writes the run folder `out`, and scores the last model on the test split.

    `settings`, such as epochs=10, go over the TOML file `config`, which goes over the method's
    default recipe. fused=False computes with the plain PyTorch references, and graph=False launches
    each GPU kernel singly. `resident_gb` is how much of the features stays on the device.
    """
    refuse_to_overwrite(Path(out))
    hardware = choose_hardware(device, precision)
    job = set_up(
        dataset,
        method,
        hardware,
        seed=seed,
        config=config,
        settings=settings,
        fused=fused,
        resident_gb=resident_gb,
    )
    model, recipe = job.model, job.model.recipe
    with new_folder(Path(out)) as folder:
        console.print(
            f"Training {method} on {len(job.rows):,} questions in batches of {recipe.batch_size}: "
            f"{hardware.device}, {hardware.precision}, {'fused' if fused else 'reference'} ops"
        )
        if fused:
            check_first_batch(job, graph)
        step = TrainingStep(model, hardware)
        history = fit(job, captured_if_possible(step) if graph else step)
        origin = Origin(method.lower(), str(job.data.folder.resolve()), seed, hardware.precision)
        save_checkpoint(folder, model, origin)
        write_json(
            folder / "config.json", {**msgspec.to_builtins(origin), "recipe": recipe}, indent=2
        )
        write_json(folder / "losses.json", [epoch.losses for epoch in history], indent=2)
        write_json(folder / "timing.json", [epoch.timing for epoch in history], indent=2)
    # The checkpoint is in place first, so that a failed evaluation does not cost the training.
    evaluation = evaluate_model(model, job.data, job.loader.supply, hardware)
    evaluation.write(Path(out))
    return evaluation
