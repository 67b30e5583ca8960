"""Makes batches of a split on the device, reading their features ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from vqafast.data.batches import Batch, Labels, Rows, labels_of
from vqafast.data.dataset import Split
from vqafast.data.features.supply import READERS, FeatureSupply
from vqafast.devices import upload
from vqafast.ops.gru.packing import Planner
from vqafast.ops.gru.tree import shared_tree

# GPU tiles come in multiples of this, so rounding up to it is free and makes overflows rarer.
_GRAIN = 16


class Shapes(NamedTuple):
    """What batches are padded to. One that does not fit keeps shapes of its own."""

    questions: int
    images: int
    tree: list[int]


def fixed_shapes(split: Split, batches: Iterable[Rows], plan: Planner = shared_tree) -> Shapes:
    """Shapes that hold every one of these batches."""
    sizes = np.array(
        [
            [len(rows), len(np.unique(split.image[rows])), *plan(_tokens(split, rows), ()).sizes]
            for rows in batches
        ]
    ).max(0)
    questions = int(sizes[0])
    images, *levels, words = (-(-sizes[1:] // _GRAIN) * _GRAIN).tolist()
    return Shapes(questions, min(images, questions), [*(min(n, questions) for n in levels), words])


def _tokens(split: Split, rows: Rows) -> torch.Tensor:
    return torch.from_numpy(split.tokens[rows].astype(np.int64))


class BatchLoader:
    def __init__(self, supply: FeatureSupply, split: Split, plan: Planner = shared_tree) -> None:
        """`plan` is the backbone's."""
        self.supply, self.split, self.plan = supply, split, plan
        counts = supply.store.region_counts
        self._most_regions, self._ragged = counts.max(), counts.min() != counts.max()

    def batches(self, batches: Iterable[Rows], shapes: Shapes | None = None) -> Iterator[Batch]:
        started: deque[Callable[[], Batch]] = deque()
        for rows in batches:
            started.append(self._start(rows, shapes))
            if len(started) > READERS:
                yield started.popleft()()
        while started:
            yield started.popleft()()

    def batch(self, rows: Rows, shapes: Shapes | None = None) -> Batch:
        return self._start(rows, shapes)()

    def labels(self, rows: Rows) -> Labels:
        answers, votes, scores, annotators = labels_of(self.split, rows)
        answers, annotators = upload([answers, annotators], self.supply.device)
        votes, scores = upload([votes, scores], self.supply.device)
        return Labels(answers, votes, scores, annotators)

    def _start(self, rows: Rows, shapes: Shapes | None) -> Callable[[], Batch]:
        split, store = self.split, self.supply.store
        if shapes and len(rows) != shapes.questions:
            shapes = None
        images, image_index = np.unique(split.image[rows], return_inverse=True)
        tokens = _tokens(split, rows)
        tree = self.plan(tokens, shapes.tree if shapes else ())
        fixed = shapes is not None and len(images) <= shapes.images and tree.sizes == shapes.tree
        if shapes and fixed:
            images = images[np.minimum(np.arange(shapes.images), len(images) - 1)]
        counts = store.region_counts[images]
        # Padding repeats an image's last region, which keeps it finite.
        regions = np.arange(self._most_regions if fixed else counts.max())
        features = self.supply.request(
            store.first_rows[images, None] + np.minimum(regions, counts[:, None] - 1)
        )
        arrays = counts, image_index, split.question_type[rows]
        ids = [*(torch.from_numpy(array.astype(np.int64)) for array in arrays), tokens, *tree[:-1]]

        def finish() -> Batch:
            counts, image_index, question_type, tokens, *planned = upload(ids, self.supply.device)
            return Batch(
                features(),
                counts if self._ragged else None,
                image_index,
                tokens,
                question_type,
                type(tree)(*planned, tree.level_starts),  # type: ignore[arg-type, call-arg]
                fixed,
            )

        return finish
