"""`vqafast predict`."""

import json as json_text
from pathlib import Path
from typing import TYPE_CHECKING

from vqafast.cli.app import Files, Precision, app
from vqafast.cli.commands.report import print_cells
from vqafast.cli.table_options import Columns, Where
from vqafast.console import console
from vqafast.errors import VqaError, some
from vqafast.reporting.escaping import one_line

if TYPE_CHECKING:
    from vqafast.prediction import Prediction


@app.command(sort_key=7)
def predict(
    run: Path,
    /,
    *,
    questions: Files | None = None,
    image: Path | None = None,
    question: str | None = None,
    features: Files | None = None,
    out: Path | None = None,
    top: int = 5,
    json: bool = False,
    extractor: str | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    columns: Columns = (),
    where: Where = (),
) -> None:
    """Answer a file of questions for the test server, or one question about one picture.

    Args:
        run: A folder that `train` or `import` wrote.
        questions: Question files, which need no answers.
        image: One picture.
        question: What to ask about it.
        features: Feature files or a prepared dataset. A picture needs none if `extract` made the
            run's.
        out: With --questions, the results file. With --image, a .png or .jpg of the attention.
        top: How many answers to show for one question.
        json: Print them as JSON.
        extractor: The timm model behind the run's features, if the run does not record it.
        device: auto, cpu, cuda or cuda:N.
        precision: auto is bf16 where that is fast, else fp16 on a GPU and fp32 on a CPU.
    """
    from vqafast.prediction import Predictor

    def predictor() -> Predictor:
        return Predictor(run, extractor=extractor, device=device, precision=precision)

    if questions and features and out and image is None and question is None:
        answers = predictor().answer_file(questions, features, out, columns=columns, where=where)
        print(f"Wrote {len(answers):,} answers to {out}")
    elif image and question is not None and not questions:
        prediction = predictor().ask(image, question, features=features, top=top)
        _print_prediction(prediction, json)
        if out:
            prediction.draw(out)
            console.print(f"The attention is drawn in {out}")
    else:
        raise VqaError("give either --questions, --features and --out, or --image and --question")


def _print_prediction(prediction: "Prediction", as_json: bool) -> None:
    if unknown := prediction.unknown_words:
        console.print(one_line(f"The model does not know these words: {some(unknown, 14)}"))
    if dropped := prediction.dropped_words:
        console.print(one_line(f"The question is cut short, before: {some(dropped)}"))
    candidates = prediction.candidates
    if as_json:
        described = {
            "answers": [candidate._asdict() for candidate in candidates],
            "question_type": prediction.question_type,
            "unknown_words": unknown,
            "dropped_words": dropped,
            "attention": prediction.attention.tolist(),
        }
        print(json_text.dumps(described, indent=2))
    else:
        lines = [
            [one_line(answer), *map("{:.4g}".format, [score, *effects.values()])]
            for answer, score, effects in candidates
        ]
        print_cells([["answer", "score", *candidates[0].effects], *lines])
