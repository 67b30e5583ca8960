"""`vqafast import`."""

from pathlib import Path

from vqafast.cli.app import app


@app.command(name="import", sort_key=10)
def import_(checkpoint: Path, /, *, dictionary: Path, answers: Path, out: Path) -> None:
    """Turn the research code's UpDn, LMH or RMLVQA checkpoint into a run.

    Args:
        checkpoint: Its model.pth.
        dictionary: The dictionary.pkl or .json that it was trained with.
        answers: Its trainval_label2ans or trainval_ans2label, as .pkl or .json.
        out: The new run folder, for `evaluate` and `predict`.
    """
    from vqafast.importing.run import import_checkpoint

    vocabulary = import_checkpoint(checkpoint, dictionary, answers, out).vocabulary
    print(f"Imported {len(vocabulary.words):,} words and {len(vocabulary.answers):,} answers.")
    print(f"The checkpoint is in {out}")
