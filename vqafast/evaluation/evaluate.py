"""Answers a dataset's test questions with a trained model, and scores the answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vqafast.checkpoint import Origin, read_checkpoint
from vqafast.console import console
from vqafast.data.dataset import Dataset, Split
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader
from vqafast.data.recoding import split_in, vocabulary_for
from vqafast.data.tables import QuestionId
from vqafast.devices import Hardware
from vqafast.diagnosis import versions
from vqafast.errors import VqaError, some
from vqafast.evaluation.answers import predict_answers
from vqafast.evaluation.fingerprint import changed_images, fingerprint
from vqafast.evaluation.holdout import held_out_rows
from vqafast.evaluation.metric import accuracy
from vqafast.files import PathLike, new_folder, read_json, write_json
from vqafast.methods import Method
from vqafast.team import ALONE, Team, joined

METRICS, RESULTS = "metrics.json", "results.json"


class _Result(msgspec.Struct):
    question_id: QuestionId
    answer: str


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    """As metrics.json. It has no "test" if the test questions have no answers."""
    answers: dict[QuestionId, str]

    def write(self, folder: Path) -> None:
        """The metrics come last, since they mark a run as finished."""
        write_json(folder / RESULTS, [_Result(*pair) for pair in self.answers.items()])
        write_json(folder / METRICS, self.metrics, indent=2)

    @classmethod
    def read(cls, folder: Path) -> "Evaluation":
        results = read_json(folder / RESULTS, list[_Result])
        answers = {result.question_id: result.answer for result in results}
        return cls(read_json(folder / METRICS, dict[str, Any]), answers)


def evaluate(
    run: PathLike,
    dataset: PathLike | None = None,
    *,
    out: PathLike | None = None,
    evaluator: str | int = "2021",
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """Scores the run's checkpoint on the test split of `dataset`, by default the one it trained on.

    The metrics and results go to the new folder `out`. Without it they go to the run, but only if
    its training has ended, it has none yet, and `dataset` is left out.
    """
    checkpoint = read_checkpoint(run)
    model, origin, progress = checkpoint.model(), checkpoint.origin, checkpoint.progress
    if dataset is None and origin.imported:
        raise VqaError(f"{run} was imported, so it has no dataset of its own; name one")
    data = Dataset(origin.dataset if dataset is None else dataset)
    _check_belonging(run, model, origin, data)
    if dataset is None and origin.fingerprint not in ("", fingerprint(data)):
        raise VqaError(
            f"{data.folder} has changed since {run} was trained on it; to score the run on it "
            "as it is now, name it as the dataset"
        )

    def write() -> None:
        if out is not None:
            with new_folder(Path(out)) as folder:
                evaluation.write(folder)
        elif dataset is None and progress is None and not (Path(run) / METRICS).exists():
            evaluation.write(Path(run))

    with joined(device, precision) as (team, hardware):
        # Each image is read once, so none is worth keeping on the device.
        supply = FeatureSupply(data.features, hardware.device)
        evaluation = evaluate_model(
            model.to(hardware.device), origin, data, supply, hardware, evaluator, team
        )
        if progress is not None:
            done = evaluation.metrics["provenance"]["unfinished_at_epoch"] = len(progress.epochs)
            console.print(f"{run} is unfinished: these are its weights after epoch {done}")
        team.from_leader(write)
    return evaluation


def evaluate_model(
    model: Method,
    origin: Origin,
    data: Dataset,
    supply: FeatureSupply,
    hardware: Hardware,
    evaluator: str | int = "2021",
    team: Team = ALONE,
) -> Evaluation:
    def loader_of(name: str) -> BatchLoader:
        return BatchLoader(supply, split_in(model.vocabulary, data, name), model.backbone.plan)

    answers = predict_answers(model, loader_of("test"), hardware, team=team)
    training, identity = data.split("train"), fingerprint(data)
    metrics: dict[str, Any] = {"evaluator": str(evaluator)}
    if data.has_answers("test"):
        references = data.references("test")
        always = [data.vocabulary.answers[_commonest_answer(training)]] * len(answers)
        metrics["test"] = accuracy(references, answers, evaluator)
        metrics["baselines"] = {
            "mostFrequentAnswer": accuracy(references, always, evaluator)["overall"]
        }
    held_out = held_out_rows(training, origin.validation)
    if identity == origin.fingerprint and len(held_out):
        guesses = predict_answers(model, loader_of("train"), hardware, held_out, team)
        references = data.references("train").take(held_out)
        metrics["validation"] = accuracy(references, guesses, evaluator)
    metrics["provenance"] = {
        "config": origin.config(model.recipe),
        "evaluated_on": {"fingerprint": identity, "precision": hardware.precision},
        "versions": versions(),
    }
    return Evaluation(metrics, dict(zip(data.question_ids("test"), answers, strict=True)))


def _check_belonging(run: PathLike, model: Method, origin: Origin, data: Dataset) -> None:
    if data.features.width != model.feature_width:
        fault = f"its features are {data.features.width} wide, not {model.feature_width}"
    elif not origin.imported and model.vocabulary != vocabulary_for(
        data, model.vocabulary.tokenizer, model.recipe.top_answers
    ):
        fault = "their vocabularies differ"
    elif changed := changed_images(data.features, origin.feature_checksums):
        fault = f"it has other features for the training images {some(changed)}"
    else:
        return
    raise VqaError(
        f"{run} was not trained on {data.folder}: {fault}. Prepare the new test questions with "
        "the run's own training files, or use `vqafast predict`"
    )


def _commonest_answer(split: Split) -> int:
    """By the questions whose most voted answer it is."""
    main = split.answers[np.arange(len(split)), split.votes.argmax(1)]
    return int(np.bincount(main, split.votes.any(1)).argmax())
