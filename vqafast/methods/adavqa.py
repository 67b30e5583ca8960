"""AdaVQA: a cosine classifier with a margin from each answer's frequency (Guo et al. 2021)."""

import torch
from torch import Tensor, nn

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, Recipe, register_method
from vqafast.methods.pieces import frequency_tables
from vqafast.models.architecture import Positive, Probability
from vqafast.nn import CosineClassifier, Dropout, FullyConnected
from vqafast.stages import stage


class AdaVQARecipe(Recipe, frozen=True, kw_only=True):
    scale: Positive = 32.0
    classifier_dropout: Probability = 0.5


@register_method("adavqa", capturable=True)
class AdaVQA(Method):
    """It replaces the backbone's classifier, so the backbone's logits are cosines."""

    recipe_type = AdaVQARecipe
    recipe: AdaVQARecipe
    frequency: Tensor

    def __init__(self, recipe: AdaVQARecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        joint = self.backbone.joint_width
        cosines = CosineClassifier(2 * joint, len(vocabulary.answers))
        nn.init.uniform_(cosines.weight, -1 / (2 * joint), 1 / (2 * joint))
        self.backbone.classifier = nn.Sequential(
            FullyConnected(joint, 2 * joint), Dropout(recipe.classifier_dropout), cosines
        )
        self.register_buffer("frequency", torch.zeros(self.table_shape))

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        self.frequency.copy_(frequency_tables(self, labels, question_type)[0])

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        cosine = self.encode(batch).logits
        with stage("loss"):
            # The margin is 1 - frequency, and the 1 cancels in the softmax.
            logits = self.recipe.scale * (cosine + self.frequency[batch.question_type])
            target = labels.answers, labels.scores
            return {"total": self.ops.row_cross_entropy(logits, target).mean()}
