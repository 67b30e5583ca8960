"""Runs a model over questions, for its best answers."""

import numpy as np
import torch
from numpy.typing import NDArray

from vqafast.console import track
from vqafast.data.batches import Rows, labels_of
from vqafast.data.loader import BatchLoader
from vqafast.devices import Hardware
from vqafast.errors import VqaError
from vqafast.methods import Method
from vqafast.stopwatch import Stopwatch
from vqafast.team import ALONE, Team

_BATCH_SIZE = 512
_NOT_FINITE = -1


def predict_answers(
    model: Method,
    loader: BatchLoader,
    hardware: Hardware,
    rows: Rows | None = None,
    team: Team = ALONE,
) -> list[str]:
    """For `rows`, or for the loader's whole split."""
    rows = np.arange(len(loader.split)) if rows is None else rows
    return [model.vocabulary.answers[at] for at in _best_ids(model, loader, hardware, rows, team)]


def soft_accuracy(
    model: Method, loader: BatchLoader, hardware: Hardware, rows: Rows, team: Team = ALONE
) -> float:
    """The training target at the predicted answer, in per cent. Needing no text, it is quick."""
    labels = labels_of(loader.split, rows)
    hits = labels.answers.numpy() == _best_ids(model, loader, hardware, rows, team)[:, None]
    return round(100 * float((labels.scores.numpy() * hits).sum(1).mean(dtype=np.float64)), 2)


def _best_ids(
    model: Method, loader: BatchLoader, hardware: Hardware, rows: Rows, team: Team
) -> NDArray[np.int64]:
    """Goes image by image, so that an image is projected once for all of its questions.

    Each batch is one process's alone, and none is padded with repeats.
    """
    model.eval()
    order = np.argsort(loader.split.image[rows], kind="stable")
    own = np.split(order, range(_BATCH_SIZE, len(order), _BATCH_SIZE))[team.rank :: team.size]
    best, pacing = [], Stopwatch(hardware.device)
    with torch.no_grad(), hardware.autocast():
        for batch in track(loader.batches(rows[part] for part in own), "Evaluating", len(own)):
            # This keeps the host from queueing a whole test split's features on a GPU.
            with pacing.running():
                top = model.scores(batch.in_dtype(hardware.dtype)).max(1)
                best.append(top.indices.where(top.values.isfinite(), _NOT_FINITE))
    ids = torch.zeros(len(rows), dtype=torch.int64, device=hardware.device)
    if own:
        ids[torch.from_numpy(np.concatenate(own))] = torch.cat(best)
    if (team.add_up(ids) == _NOT_FINITE).any():
        raise VqaError("the model's answer scores are not finite, so it cannot be evaluated")
    return ids.cpu().numpy()
