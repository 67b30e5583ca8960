"""SSL: the answer must become unlikely when the image is another question's (Zhu et al. 2020)."""

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.methods.base import Method, Recipe, Rule, register_method
from vqafast.methods.pieces import binary_cross_entropy, encode_with_counterexamples
from vqafast.models.architecture import Count, NonNegative, Positive
from vqafast.nn.mscd import best_answers
from vqafast.stages import stage

PUBLISHED_EPOCHS = 40
# The authors' milestones are 10, 15, ..., but their scheduler steps before each epoch.
HALVING_EPOCHS = range(9, 35, 5)


class SSLRecipe(Recipe, frozen=True, kw_only=True):
    epochs: Count = PUBLISHED_EPOCHS
    batch_size: Count = 256
    optimizer: Rule = "adam"
    learning_rate: Positive = 1e-3
    counterexample_weight: NonNegative = 3.0
    counterexample_epoch: NonNegative = 12
    """Of 40; stretched to other numbers of epochs."""

    def rate_at(self, epoch: int) -> float:
        position = epoch * PUBLISHED_EPOCHS / self.epochs
        return self.learning_rate * 0.5 ** sum(position >= at for at in HALVING_EPOCHS)


@register_method("ssl", capturable=True)
class SSL(Method):
    recipe_type = SSLRecipe
    recipe: SSLRecipe
    counterexamples_on = False

    def start_epoch(self, epoch: int) -> None:
        recipe = self.recipe
        self.counterexamples_on = (
            epoch * PUBLISHED_EPOCHS >= recipe.counterexample_epoch * recipe.epochs
        )

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        if self.counterexamples_on:
            logits, mismatched = encode_with_counterexamples(self, batch, False).logits.chunk(2)
        else:
            logits = self.encode(batch).logits
        with stage("loss"):
            vqa = binary_cross_entropy(logits, labels.answers, labels.scores)
            chance = torch.zeros_like(vqa)
            if self.counterexamples_on:
                best = best_answers(labels.answers, labels.scores)
                chance = (-self.ops.row_cross_entropy(mismatched, best)).exp().mean()
            total = vqa + self.recipe.counterexample_weight * chance
            return {"total": total, "vqa": vqa, "counterexample": chance}
