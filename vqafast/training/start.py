"""A model as it is before its first step."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from vqafast.data.batches import Rows, labels_of
from vqafast.data.dataset import Dataset, Split
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods import Method, Recipe


def new_model(
    method: type[Method],
    recipe: Recipe,
    vocabulary: Vocabulary,
    data: Dataset,
    split: Split,
    rows: Rows,
) -> Method:
    """Its tables count `rows` alone. The weights come from torch's generator."""
    model = method(recipe, vocabulary, data.features.width)
    model.fit_tables(labels_of(split, rows), torch.from_numpy(split.question_type[rows]).long())
    if vocabulary.tokenizer == "glove" and data.word_vectors is not None:
        _start_from_word_vectors(model.backbone.embedding, data.word_vectors)
    return model


@torch.no_grad()
def _start_from_word_vectors(embedding: nn.Embedding, vectors: NDArray[np.float32]) -> None:
    """Words without a vector start at random on the same scale, as MSCD needs a direction."""
    given, words = torch.from_numpy(vectors), embedding.weight[: len(vectors)]
    words.copy_(torch.where(given.isnan(), words * float(np.nanstd(vectors)), given))
