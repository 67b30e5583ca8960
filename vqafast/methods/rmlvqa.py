"""RMLVQA: an angular margin from frequencies and from a Euclidean head (Basu et al. 2023)."""

from typing import Any

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, Recipe, register_method
from vqafast.methods.pieces import frequency_tables
from vqafast.models.architecture import NonNegative, Positive, Probability
from vqafast.nn import CosineClassifier, MSCDLoss
from vqafast.stages import stage


class RMLVQARecipe(Recipe, frozen=True, kw_only=True):
    scale: Positive = 16.0
    noise: NonNegative = 0.1
    margin: bool = True
    final_beta: Probability = 0.9
    euclid_weight: float = 1.0
    supcon_weight: float = 1.0
    clip_spherical_head: bool = False

    def loss_options(self) -> dict[str, Any]:
        names = "scale", "noise", "margin", "final_beta", "euclid_weight", "supcon_weight"
        return {name: getattr(self, name) for name in names}


@register_method("rmlvqa", capturable=True)
class RMLVQA(Method):
    recipe_type = RMLVQARecipe
    recipe: RMLVQARecipe

    def __init__(self, recipe: RMLVQARecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        self.spherical_head = CosineClassifier(self.backbone.joint_width, len(vocabulary.answers))
        table = torch.zeros(self.table_shape)
        self.loss = MSCDLoss(table, table, **recipe.loss_options())

    def unclipped_parameters(self) -> list[Tensor]:
        return [] if self.recipe.clip_spherical_head else [self.spherical_head.weight]

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        frequency, seen = frequency_tables(self, labels, question_type)
        self.loss.frequency.copy_(frequency)
        self.loss.seen.copy_(seen)

    def start_epoch(self, epoch: int) -> None:
        self.loss.set_epoch(epoch, self.recipe.epochs)

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        cosine = self.spherical_head(encoding.joint)
        with stage("loss"):
            terms = self.loss(
                cosine,
                None,
                (labels.answers, labels.scores),
                question_type=batch.question_type,
                euclid_logits=encoding.logits,
                joint=encoding.joint,
            )
        return {name: getattr(terms, name) for name in ("total", "margin", "euclid", "supcon")}

    def scores(self, batch: Batch) -> Tensor:
        encoding = self.encode(batch)
        return self.loss.scores(self.spherical_head(encoding.joint), encoding.logits)
