"""Answers a dataset's test questions with a trained model, and scores the answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vqafast.checkpoint import load_checkpoint
from vqafast.console import track
from vqafast.data.dataset import Dataset
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader
from vqafast.data.tables import QuestionId
from vqafast.devices import Hardware, choose_hardware
from vqafast.errors import VqaError
from vqafast.evaluation.metric import accuracy
from vqafast.files import PathLike, new_folder, write_json
from vqafast.methods import Method
from vqafast.stopwatch import Stopwatch

METRICS, RESULTS = "metrics.json", "results.json"
_BATCH_SIZE = 512


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    """As metrics.json: the accuracy under "test", and a trivial answerer's under "baselines"."""
    answers: dict[QuestionId, str]

    def write(self, folder: Path) -> None:
        results = [{"question_id": key, "answer": answer} for key, answer in self.answers.items()]
        write_json(folder / RESULTS, results)
        write_json(folder / METRICS, self.metrics, indent=2)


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
    the run has none yet and `dataset` is left out.
    """
    hardware = choose_hardware(device, precision)
    model, origin = load_checkpoint(run)
    data = Dataset(origin.dataset if dataset is None else dataset)
    if data.vocabulary != model.vocabulary or data.features.width != model.feature_width:
        raise VqaError(
            f"{run} was not trained on {data.folder}: their vocabularies or feature widths differ. "
            "Prepare the new test questions with the run's own training files"
        )
    # Each image is read once, so none is worth keeping on the device.
    supply = FeatureSupply(data.features, hardware.device)
    evaluation = evaluate_model(model.to(hardware.device), data, supply, hardware, evaluator)
    if out is not None:
        with new_folder(Path(out)) as folder:
            evaluation.write(folder)
    elif dataset is None and not (Path(run) / METRICS).exists():
        evaluation.write(Path(run))
    return evaluation


def evaluate_model(
    model: Method,
    data: Dataset,
    supply: FeatureSupply,
    hardware: Hardware,
    evaluator: str | int = "2021",
) -> Evaluation:
    references = data.references("test")
    answers = predict_answers(model, BatchLoader(supply, data.split("test")), hardware)
    # The vocabulary lists the commonest training answer first.
    always_commonest = [data.vocabulary.answers[0]] * len(answers)
    metrics = {
        "evaluator": str(evaluator),
        "test": accuracy(references, answers, evaluator),
        "baselines": {
            "mostFrequentAnswer": accuracy(references, always_commonest, evaluator)["overall"]
        },
    }
    return Evaluation(metrics, dict(zip(references.question_ids, answers, strict=True)))


def predict_answers(model: Method, loader: BatchLoader, hardware: Hardware) -> list[str]:
    """Goes image by image, so that an image is projected once for all of its questions."""
    model.eval()
    order = np.argsort(loader.split.image, kind="stable")
    batches = np.split(order, range(_BATCH_SIZE, len(order), _BATCH_SIZE))
    best, pacing = [], Stopwatch(hardware.device)
    with torch.no_grad(), hardware.autocast():
        for batch in track(loader.batches(batches), "Evaluating", len(batches)):
            # This keeps the host from queueing a whole test split's features on a GPU.
            with pacing.running():
                best.append(model.scores(batch.in_dtype(hardware.dtype)).max(1))
    if not torch.cat([top.values for top in best]).isfinite().all():
        raise VqaError("the model's answer scores are not finite, so it cannot be evaluated")
    ids = np.empty_like(order)
    ids[order] = torch.cat([top.indices for top in best]).cpu().numpy()
    return [model.vocabulary.answers[index] for index in ids]
