"""`vqafast profile`."""

from pathlib import Path

from vqafast.cli.app import Precision, app, given
from vqafast.cli.tables import print_profile


@app.command(sort_key=11)
def profile(
    dataset: Path,
    /,
    *,
    method: str,
    steps: int = 10,
    trace: Path | None = None,
    nvtx_only: bool = False,
    backbone: str | None = None,
    batch_size: int | None = None,
    config: Path | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    reference: bool = False,
) -> None:
    """Show where a training step spends its time, stage by stage.

    Args:
        dataset: A folder that `prepare` wrote.
        method: Any that `train` takes.
        steps: How many steps to average.
        trace: A new JSON file for a trace that Perfetto opens.
        nvtx_only: Mark the stages for Nsight, and leave torch's profiler off.
        backbone: glove (the default), skip-thoughts, or a plugin's.
        batch_size: Default: the method's.
        config: A TOML file of recipe settings; flags go over it.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
        reference: Compute in plain PyTorch instead of the fused kernels.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.training.profile import profile as run_profile

    keep_freed_memory()
    found = run_profile(
        dataset,
        method,
        steps=steps,
        trace=trace,
        nvtx_only=nvtx_only,
        config=config,
        device=device,
        precision=precision,
        fused=not reference,
        **given(backbone=backbone, batch_size=batch_size),
    )
    print_profile(found)
    if trace is not None:
        print(f"Open {trace} at https://ui.perfetto.dev")
