"""The training job: from a prepared dataset to a run folder."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from vqafast.checkpoint import Origin, save_checkpoint
from vqafast.console import console
from vqafast.data.batches import BatchLoader, labels_of
from vqafast.data.dataset import Dataset
from vqafast.devices import choose_hardware
from vqafast.errors import VqaError, check_seed
from vqafast.evaluation.evaluate import Evaluation, evaluate_model
from vqafast.files import PathLike, new_folder, write_json
from vqafast.methods import method_named
from vqafast.nn import use_reference
from vqafast.training.first_batch import CHECKED_QUESTIONS, check_first_batch
from vqafast.training.loop import epoch_order, fit
from vqafast.training.recipes import resolve_recipe
from vqafast.training.step import TrainingStep


def train(
    dataset: PathLike,
    method: str,
    out: PathLike,
    *,
    seed: int = 0,
    config: PathLike | None = None,
    device: str = "auto",
    precision: str = "auto",
    fused: bool = True,
    **settings: Any,
) -> Evaluation:
    """Trains `method`, writes the run folder `out`, and scores the last model on the test split.

    `settings`, such as epochs=10, go over the TOML file `config`, which goes over the method's
    default recipe. fused=False computes with the plain PyTorch references.
    """
    check_seed(seed)
    method_type, hardware, data = (
        method_named(method),
        choose_hardware(device, precision),
        Dataset(dataset),
    )
    recipe = resolve_recipe(method_type.recipe_type, data, config, settings)
    split = data.split("train")
    rows = np.flatnonzero(split.votes.any(1))
    if not len(rows):
        raise VqaError(f"{dataset}: no training question has an answer in the vocabulary")

    torch.manual_seed(seed)
    model = method_type(recipe, data.vocabulary, data.features.width)
    use_reference(model, not fused)
    model.fit_tables(labels_of(split, rows), torch.from_numpy(split.question_type[rows]).long())
    if data.word_vectors is not None:
        _start_from_word_vectors(model.backbone.embedding, data.word_vectors)

    with new_folder(Path(out)) as folder:
        console.print(
            f"Training {method} on {len(rows):,} questions in batches of {recipe.batch_size}: "
            f"{hardware.device}, {hardware.precision}, {'fused' if fused else 'reference'} ops"
        )
        loader = BatchLoader(data.features, hardware.device, hardware.dtype)
        model.to(hardware.device)
        if fused:
            first = epoch_order(rows, seed, 0)[:CHECKED_QUESTIONS]
            check_first_batch(
                model, hardware, loader.batch(split, first), loader.labels(split, first)
            )
        history = fit(TrainingStep(model, hardware), loader, split, rows, seed)
        origin = Origin(method.lower(), str(data.folder.resolve()), seed, hardware.precision)
        save_checkpoint(folder, model, origin)
        write_json(
            folder / "config.json", {**msgspec.to_builtins(origin), "recipe": recipe}, indent=2
        )
        write_json(folder / "losses.json", history, indent=2)
    # The checkpoint is in place first, so that a failed evaluation does not cost the training.
    evaluation = evaluate_model(model, data, loader, hardware)
    evaluation.write(Path(out))
    return evaluation


@torch.no_grad()
def _start_from_word_vectors(embedding: nn.Embedding, vectors: NDArray[np.float32]) -> None:
    """Words without a vector start at random on the same scale, as MSCD needs a direction."""
    given, words = torch.from_numpy(vectors), embedding.weight[: len(vectors)]
    words.copy_(torch.where(given.isnan(), words * float(np.nanstd(vectors)), given))
