"""Which questions make up each batch of an epoch."""

import numpy as np

from vqafast.data.batches import Rows
from vqafast.data.dataset import Split
from vqafast.methods import Recipe


def epoch_batches(split: Split, rows: Rows, recipe: Recipe, seed: int, epoch: int) -> list[Rows]:
    """Every row once. The last batch may be short."""
    generator = np.random.default_rng([seed, epoch])
    order = generator.permutation(rows)
    if recipe.group_by_image:
        turns = generator.permutation(int(split.image.max()) + 1)
        order = order[turns[split.image[order]].argsort(kind="stable")]
    return np.split(order, range(recipe.batch_size, len(order), recipe.batch_size))
