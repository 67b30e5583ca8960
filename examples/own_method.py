"""A method of one's own: train with the question type's prior added, and answer without it.

vqafast train DATASET --plugin examples/own_method.py --method prior-offset --out RUN
"""

import torch
import torch.nn.functional as F
from torch import nn

from vqafast.methods import Method, Recipe, register_method
from vqafast.nn import answer_prior


class PriorOffsetRecipe(Recipe, frozen=True, kw_only=True):
    """Each field is a key of --set and --config."""

    smoothing: float = 0.01
    head_weight: float = 0.5


@register_method("prior-offset")
class PriorOffset(Method):
    recipe_type = PriorOffsetRecipe

    def __init__(self, recipe, vocabulary, feature_width):
        super().__init__(recipe, vocabulary, feature_width)
        self.head = nn.Linear(self.backbone.joint_width, len(vocabulary.answers))
        # A buffer is saved in the checkpoint.
        self.register_buffer("prior", torch.zeros(self.table_shape))

    def fit_tables(self, labels, question_type):
        target = labels.answers, labels.scores
        self.prior.copy_(answer_prior(target, question_type, *self.table_shape))

    def scores(self, batch):
        encoding = self.encode(batch)
        return encoding.logits + self.recipe.head_weight * self.head(encoding.joint)

    def losses(self, batch, labels):
        offset = (self.prior[batch.question_type] + self.recipe.smoothing).log()
        logits = self.scores(batch) + offset
        return {"total": F.cross_entropy(logits, labels.dense(logits.shape[1]))}
