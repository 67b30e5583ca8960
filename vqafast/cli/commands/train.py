"""`vqafast train`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from vqafast.cli.app import Assignments, Evaluator, Precision, app, assigned, given
from vqafast.cli.tables import print_runs, print_seeds
from vqafast.errors import VqaError


@app.command(sort_key=4)
def train(
    dataset: Path,
    /,
    *,
    method: str,
    out: Path,
    backbone: str | None = None,
    skip_thoughts: Path | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    group_by_image: bool = False,
    set: Assignments = None,
    config: Path | None = None,
    seed: int | None = None,
    seeds: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    validation: float | None = None,
    no_validation: bool = False,
    test_each_epoch: bool = False,
    evaluator: Evaluator = "2021",
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
    deterministic: bool = False,
    reference: bool = False,
    no_graph: bool = False,
    resident_gb: float | None = None,
) -> None:
    """Train a method, and score its last checkpoint on the test split.

    Args:
        dataset: A folder that `prepare` wrote.
        method: updn, dcce, mscd, rubi, lmh, cfvqa, pwvqa, gge, adavqa, rmlvqa, ssl, or a plugin's.
        out: The run folder.
        backbone: glove (the default), skip-thoughts, or a plugin's. It brings its own defaults.
        skip_thoughts: The folder with dictionary.txt, utable.npy and uni_skip.npz, from which the
            skip-thoughts backbone starts.
        epochs: Default: the method's. Its schedules stretch to fit.
        batch_size: Of all processes together. Default: the method's.
        learning_rate: The peak rate. Default: the method's.
        group_by_image: Keep an image's questions in one batch: faster, but less well mixed.
        set: Any recipe settings, as KEY=VALUE.
        config: A TOML file of recipe settings; flags go over it.
        seed: Seeds the weights, the batches and the dropout. Default: 0.
        seeds: Train OUT/seed-N for each of these, and give their mean and spread.
        validation: The share of the training split to hold out. Default: 0.05.
        no_validation: Train on the whole training split, as the papers do.
        test_each_epoch: Also score the test split after each epoch. The run is labelled so.
        evaluator: The version of the official evaluator.
        resume: Continue the run in OUT, if there is one.
        overwrite: Replace the run in OUT.
        tensorboard: Also log for TensorBoard, in OUT.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
        deterministic: Make a GPU repeat its results exactly, as a CPU always does.
        reference: Compute in plain PyTorch instead of the fused kernels.
        no_graph: On a GPU, launch each kernel singly instead of replaying a CUDA graph.
        resident_gb: How much of the features stays on the device. Default: on a GPU, what fits.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.team import launched_team
    from vqafast.training.seeds import train_seeds
    from vqafast.training.train import train as run_train

    if seeds is not None and (seed is not None or len(seeds) < 2):
        raise VqaError("give either one --seed, or several as in --seeds 0 1 2")
    if no_validation and validation:
        raise VqaError("choose either --validation or --no-validation")
    keep_freed_memory()
    options: dict[str, Any] = assigned(set, run_train) | given(
        backbone=backbone,
        skip_thoughts=skip_thoughts,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        group_by_image=group_by_image or None,
        config=config,
        validation=0.0 if no_validation else validation,
        test_each_epoch=test_each_epoch,
        evaluator=evaluator,
        resume=resume,
        overwrite=overwrite,
        tensorboard=tensorboard,
        device=device,
        precision=precision,
        deterministic=deterministic,
        fused=not reference,
        graph=not no_graph,
        resident_gb=resident_gb,
    )
    if seeds is None:
        result = {method: run_train(dataset, method, out, seed=seed or 0, **options).metrics}
    else:
        result = train_seeds(dataset, method, out, seeds, **options)
    if launched_team().leads:
        (print_runs if seeds is None else print_seeds)(result)
        print(f"The checkpoint, metrics and results are in {out}")
