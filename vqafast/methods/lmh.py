"""LMH: a learned mix with the question type's prior, and an entropy penalty (Clark et al. 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, Recipe, register_method
from vqafast.methods.pieces import binary_cross_entropy, prior_table, widened
from vqafast.models.architecture import Count, NonNegative
from vqafast.nn import Linear
from vqafast.stages import stage


class LMHRecipe(Recipe, frozen=True, kw_only=True):
    epochs: Count = 15
    penalty_weight: NonNegative = 0.36


@register_method("lmh", capturable=True)
class LMH(Method):
    recipe_type = LMHRecipe
    recipe: LMHRecipe
    prior: Tensor

    def __init__(self, recipe: LMHRecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        self.gate = Linear(self.backbone.joint_width, 1)
        self.smoothing = nn.Parameter(torch.tensor(-1.0))
        self.register_buffer("prior", torch.zeros(self.table_shape))

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        self.prior.copy_(prior_table(self, labels, question_type))

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        gate = self.gate(encoding.joint)
        with stage("loss"):
            smoothing = self.smoothing.sigmoid()
            log_odds = ((self.prior + smoothing) / (1 - self.prior + smoothing)).log()
            bias = F.softplus(widened(gate)) * log_odds.index_select(0, batch.question_type)
            fused = binary_cross_entropy(encoding.logits + bias, labels.answers, labels.scores)
            penalty = (F.softplus(bias) - bias * bias.sigmoid()).mean()
            total = fused + self.recipe.penalty_weight * penalty
            return {"total": total, "fused": fused, "penalty": penalty}
