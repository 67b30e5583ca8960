"""`vqafast prepare`."""

from pathlib import Path

from vqafast.cli.app import Files, app
from vqafast.cli.table_options import AnswerSeparator, Columns, SplitWhere, Where


@app.command(sort_key=2)
def prepare(
    *,
    train: Files,
    test: Files | None = None,
    features: Files,
    out: Path,
    test_ids: Path | None = None,
    glove: Path | None = None,
    answers: Path | None = None,
    min_answer_count: int | None = None,
    drop_incomplete: bool = False,
    columns: Columns = (),
    where: Where = (),
    train_where: SplitWhere = (),
    test_where: SplitWhere = (),
    answer_separator: AnswerSeparator = None,
) -> None:
    """Check questions, answers and features, and convert them to a dataset.

    Args:
        train: Official question and annotation files, or JSON, JSON Lines or CSV tables.
        test: The same for the test split, which needs no answers.
        features: TSV, HDF5 and its id maps, a folder or zip with a file an image, or a prepared
            dataset to share the features of.
        out: The new dataset folder.
        test_ids: A list of question ids. They become the test split, and all others train.
        glove: A GloVe text file or zip to start the word embeddings from.
        answers: A list of the answers to choose from.
        min_answer_count: Keep answers seen this often. Default: 9, or 1 below 100,000 questions.
        drop_incomplete: Leave out questions that lack answers or features, and count them.
    """
    from vqafast.cli.summaries import print_summary
    from vqafast.data.prepare import prepare as run_prepare

    summary = run_prepare(
        train,
        test,
        features,
        out,
        test_ids=test_ids,
        glove=glove,
        answers=answers,
        min_answer_count=min_answer_count,
        drop_incomplete=drop_incomplete,
        columns=columns,
        where=where,
        train_where=train_where,
        test_where=test_where,
        answer_separator=answer_separator,
    )
    print(f"Prepared {out}")
    print_summary(summary)
