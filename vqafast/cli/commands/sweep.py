"""`vqafast sweep`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from vqafast.cli.app import Assignments, Evaluator, Precision, app, assigned, given
from vqafast.cli.commands.report import print_report
from vqafast.errors import VqaError
from vqafast.sweeps.tables import Row

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@app.command(sort_key=5)
def sweep(
    table: str,
    dataset: Path,
    /,
    *,
    out: Path,
    seeds: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    only: Names = None,
    add: Names = None,
    backbone: str | None = None,
    skip_thoughts: Path | None = None,
    epochs: int | None = None,
    set: Assignments = None,
    config: Path | None = None,
    no_validation: bool = False,
    evaluator: Evaluator = "2021",
    device: str = "auto",
    precision: Precision = "auto",
) -> None:
    """Train each row of one of the papers' tables, skipping finished runs, and report them.

    Args:
        table: methods, dcce-table4, dcce-table5, mscd-table2, mscd-table3 or mscd-table4.
        dataset: A folder that `prepare` wrote.
        out: Gets the runs and a report for each table. Tables with one folder share their runs.
        seeds: Each row is trained once for each. Default: 0.
        only: The names of the rows to keep. The first in the table is the baseline.
        add: Further methods, a row each.
        backbone: For every row: glove, skip-thoughts or a plugin's.
        skip_thoughts: The folder of the published skip-thoughts files, for that backbone.
        epochs: Default: each method's.
        set: Recipe settings for every row, as KEY=VALUE.
        config: A TOML file of recipe settings for every row; flags go over it.
        no_validation: Train on the whole training split, as the papers do.
        evaluator: The version of the official evaluator.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
    """
    from vqafast.devices import keep_freed_memory
    from vqafast.sweeps.sweep import sweep as run_sweep
    from vqafast.training.train import train

    keep_freed_memory()
    options = assigned(set, train) | given(
        backbone=backbone,
        skip_thoughts=skip_thoughts,
        epochs=epochs,
        validation=0.0 if no_validation else None,
        evaluator=evaluator,
        device=device,
        precision=precision,
    )
    if own := sorted(options.keys() & {"table", "seeds", "only", "add"}):
        raise VqaError(f"--set {own[0]}: it is an option, not a recipe setting")
    added = {method: Row(method) for method in add or []}
    report = run_sweep(
        table, dataset, out, seeds=seeds or [0], only=only, add=added, config=config, **options
    )
    if report is not None:
        print_report(report)
