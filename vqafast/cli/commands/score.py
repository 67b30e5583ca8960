"""`vqafast score`."""

import json as json_text
from pathlib import Path

from vqafast.cli.app import Evaluator, app
from vqafast.cli.tables import print_accuracies


@app.command(sort_key=8)
def score(
    *,
    annotations: Path,
    results: Path,
    evaluator: Evaluator = "2021",
    json: bool = False,
    per_question: bool = False,
) -> None:
    """Compute the official VQA accuracy of a results file.

    Args:
        annotations: An official annotations file, or flat JSON records.
        results: A JSON list of question_id and answer.
        evaluator: The version of the official evaluator.
        json: Print JSON, with the accuracy by question type too.
        per_question: Print that JSON with each question's accuracy added.
    """
    from vqafast.evaluation.score import score as run_score

    accuracy = run_score(annotations, results, evaluator=evaluator, per_question=per_question)
    if json or per_question:
        print(json_text.dumps(accuracy, indent=2))
    else:
        print_accuracies({results.name: accuracy})
