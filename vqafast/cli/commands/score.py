"""`vqafast score`."""

import json as json_text
from pathlib import Path

from vqafast.cli.app import Evaluator, Files, app
from vqafast.cli.table_options import AnswerSeparator, Columns, ResultsColumns, Where
from vqafast.cli.tables import print_accuracies


@app.command(sort_key=8)
def score(
    *,
    annotations: Files,
    results: Path,
    evaluator: Evaluator = "2021",
    json: bool = False,
    per_question: bool = False,
    test_ids: Path | None = None,
    drop_incomplete: bool = False,
    columns: Columns = (),
    where: Where = (),
    answer_separator: AnswerSeparator = None,
    results_columns: ResultsColumns = (),
) -> None:
    """Compute the official VQA accuracy of a results file.

    Args:
        annotations: Official annotations, or JSON, JSON Lines or CSV tables.
        results: A JSON list or a table of question_id and answer.
        evaluator: The version of the official evaluator.
        json: Print JSON, with the accuracy by question type too.
        per_question: Print that JSON with each question's accuracy added.
        test_ids: A list of question ids, to score on those questions alone.
        drop_incomplete: Leave out questions that lack human answers.
    """
    from vqafast.evaluation.score import score as run_score

    accuracy = run_score(
        annotations,
        results,
        evaluator=evaluator,
        per_question=per_question,
        test_ids=test_ids,
        drop_incomplete=drop_incomplete,
        columns=columns,
        where=where,
        answer_separator=answer_separator,
        results_columns=results_columns,
    )
    if json or per_question:
        print(json_text.dumps(accuracy, indent=2))
    else:
        print_accuracies({results.name: accuracy})
