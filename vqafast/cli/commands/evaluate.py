"""`vqafast evaluate`."""

import json as json_text
from pathlib import Path

from vqafast.cli.app import Evaluator, Precision, app
from vqafast.cli.tables import print_runs


@app.command(sort_key=6)
def evaluate(
    run: Path,
    dataset: Path | None = None,
    /,
    *,
    out: Path | None = None,
    evaluator: Evaluator = "2021",
    json: bool = False,
    device: str = "auto",
    precision: Precision = "auto",
) -> None:
    """Score a run's checkpoint on a dataset's test split.

    Args:
        run: A folder that `train` wrote.
        dataset: Default: the one that the run trained on.
        out: A new folder for metrics.json and results.json.
        evaluator: The version of the official evaluator.
        json: Print the metrics as JSON.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
    """
    from vqafast.evaluation.evaluate import evaluate as run_evaluate
    from vqafast.team import launched_team

    evaluation = run_evaluate(
        run, dataset, out=out, evaluator=evaluator, device=device, precision=precision
    )
    if not launched_team().leads:
        return
    if json:
        print(json_text.dumps(evaluation.metrics, indent=2))
    else:
        print_runs({run.resolve().name: evaluation.metrics})
