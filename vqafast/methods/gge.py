"""GGE-DQ-tog: each model fits what the more biased ones before it left (Han et al. 2021)."""

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, Recipe, register_method
from vqafast.methods.pieces import bias_branch, binary_cross_entropy, prior_table, summed, widened
from vqafast.models.architecture import Count, Positive
from vqafast.stages import stage


class GGERecipe(Recipe, frozen=True, kw_only=True):
    epochs: Count = 25
    learning_rate: Positive = 1e-3


@register_method("gge", capturable=True)
class GGE(Method):
    recipe_type = GGERecipe
    prior: Tensor

    def __init__(self, recipe: GGERecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        self.question_branch, self.question_head = bias_branch(self, self.backbone.question_width)
        self.register_buffer("prior", torch.zeros(self.table_shape))

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        self.prior.copy_(prior_table(self, labels, question_type))

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        head = self.question_head(self.question_branch(encoding.question.detach()))
        with stage("loss"):
            # A pseudo-label is 0 wherever the score is, so it is as sparse as the scores.
            answers, scores = labels.answers, labels.scores
            prior = self.prior[batch.question_type[:, None], answers]
            both = prior + widened(head.gather(1, answers)).sigmoid()
            return summed(
                vqa=binary_cross_entropy(encoding.logits, answers, _pseudo_labels(scores, both)),
                question=binary_cross_entropy(head, answers, _pseudo_labels(scores, prior)),
            )


def _pseudo_labels(scores: Tensor, ensemble: Tensor) -> Tensor:
    return 2 * scores * (-2 * scores * ensemble).sigmoid()
