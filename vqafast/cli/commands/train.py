"""`vqafast train`."""

from pathlib import Path

from vqafast.cli.app import Precision, app, given
from vqafast.cli.tables import print_runs


@app.command(sort_key=4)
def train(
    dataset: Path,
    /,
    *,
    method: str,
    out: Path,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    group_by_image: bool = False,
    seed: int = 0,
    config: Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    reference: bool = False,
    no_graph: bool = False,
    resident_gb: float | None = None,
) -> None:
    """Train a method, and score its last checkpoint on the test split.

    Args:
        dataset: A folder that `prepare` wrote.
        method: updn, dcce or mscd.
        out: The new run folder.
        epochs: Default: the method's. Its schedules stretch to fit.
        batch_size: Default: the method's.
        learning_rate: The peak rate. Default: the method's.
        group_by_image: Keep an image's questions in one batch: faster, but less well mixed.
        seed: Seeds the weights, the batches and the dropout.
        config: A TOML file of recipe settings; flags go over it.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
        reference: Compute in plain PyTorch instead of the fused kernels.
        no_graph: On a GPU, launch each kernel singly instead of replaying a CUDA graph.
        resident_gb: How much of the features stays on the device. Default: on a GPU, what fits.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.training.train import train as run_train

    keep_freed_memory()
    settings = given(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        group_by_image=group_by_image or None,
    )
    evaluation = run_train(
        dataset,
        method,
        out,
        seed=seed,
        config=config,
        device=device,
        precision=precision,
        fused=not reference,
        graph=not no_graph,
        resident_gb=resident_gb,
        **settings,
    )
    print_runs({method: evaluation.metrics})
    print(f"The checkpoint, metrics and results are in {out}")
