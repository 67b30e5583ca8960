"""The validation questions: an in-domain part of the training split."""

import numpy as np

from vqafast.data.batches import Rows
from vqafast.data.dataset import Split
from vqafast.errors import VqaError

VALIDATION_SHARE = 0.05
_LARGEST_SHARE = 0.5


def held_out_rows(split: Split, share: float) -> Rows:
    """About `share` of the questions, the same for every seed and method.

    They are whole images, since questions on one image often paraphrase each other. Where one
    image has most of the questions, there may be none.
    """
    if not 0 <= share <= _LARGEST_SHARE:
        raise VqaError(f"--validation must lie between 0 and {_LARGEST_SHARE}, not {share}")
    _, first_rows, image, counts = np.unique(
        split.image, return_index=True, return_inverse=True, return_counts=True
    )
    # Ordered by first question, not by place in the store. RandomState's stream is frozen.
    order = first_rows.argsort()[np.random.RandomState(0).permutation(len(counts))]
    running = counts[order].cumsum()
    wanted = running - counts[order] < share * len(split)
    return np.flatnonzero(np.isin(image, order[wanted & (running <= _LARGEST_SHARE * len(split))]))
