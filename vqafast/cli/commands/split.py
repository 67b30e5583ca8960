"""`vqafast split`."""

from pathlib import Path

from vqafast.cli.app import app
from vqafast.cli.table_options import AnswerSeparator, Columns, Where


@app.command(sort_key=3)
def split(
    *files: Path,
    out: Path,
    test_share: float = 0.33,
    seed: int = 0,
    drop_incomplete: bool = False,
    columns: Columns = (),
    where: Where = (),
    answer_separator: AnswerSeparator = None,
) -> None:
    """Split questions anew, so that each type's answers differ between training and testing.

    Args:
        files: All the questions and their answers, in any form that `prepare` reads.
        out: A new folder for train.json and test.json.
        test_share: The share of the questions to test on.
        seed: Chooses the questions within each type and answer.
        drop_incomplete: Leave out questions that lack answers.
    """
    from vqafast.cli.summaries import print_shifts
    from vqafast.data.changing_priors import split as run_split

    made = run_split(
        files,
        out,
        test_share=test_share,
        seed=seed,
        drop_incomplete=drop_incomplete,
        columns=columns,
        where=where,
        answer_separator=answer_separator,
    )
    print(
        f"Wrote {made.training_questions:,} questions to {out / 'train.json'} and "
        f"{made.test_questions:,} to {out / 'test.json'}"
    )
    print_shifts(made.prior_shifts)
