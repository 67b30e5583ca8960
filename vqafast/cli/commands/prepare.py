"""`vqafast prepare`."""

from pathlib import Path

from vqafast.cli.app import Files, app


@app.command(sort_key=2)
def prepare(
    *,
    train: Files,
    test: Files,
    features: Files,
    out: Path,
    glove: Path | None = None,
    min_answer_count: int | None = None,
) -> None:
    """Check questions, answers and features, and convert them to a dataset.

    Args:
        train: Official question and annotation files, or flat JSON records.
        test: The same for the test split.
        features: Bottom-up TSV files, or the HDF5 of `extract`.
        out: The new dataset folder.
        glove: A GloVe text file to start the word embeddings from.
        min_answer_count: Keep answers seen this often. Default: 9, or 1 below 100,000 questions.
    """
    from vqafast.data.prepare import prepare as run_prepare

    made = run_prepare(train, test, features, out, glove=glove, min_answer_count=min_answer_count)
    print(f"Prepared {out}")
    print(f"  {made.training_questions:,} training and {made.test_questions:,} test questions")
    print(f"  features of {made.images:,} images")
    print(
        f"  {made.answers:,} answers, {made.question_types:,} question types, {made.words:,} words"
    )
    if glove is not None:
        print(f"  {made.words_with_vectors:,} of the words have a GloVe vector")
    if made.repeated_in_test:
        print(
            f"  dropped {made.repeated_in_test:,} training questions that are also test questions"
        )
    if made.without_known_answer:
        print(
            f"  training will skip {made.without_known_answer:,} questions with only rare answers"
        )
