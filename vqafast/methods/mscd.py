"""MSCD: co-debiasing in a spherical and a Euclidean space (Zhu et al. 2024)."""

from typing import Any, Literal

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Rule, register_method
from vqafast.methods.pieces import encode_with_counterexamples
from vqafast.methods.rmlvqa import RMLVQA, RMLVQARecipe
from vqafast.models.architecture import NonNegative, Positive
from vqafast.nn import CosineClassifier
from vqafast.nn.mscd import best_answers
from vqafast.stages import stage

PUBLISHED_EPOCHS = 30


class MSCDRecipe(RMLVQARecipe, frozen=True, kw_only=True):
    optimizer: Rule = "adamw"
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 1e-3
    clip_spherical_head: bool = True
    prior_scale: Positive = 1.0
    temperature: Positive = 1.0
    negatives: Literal["own", "batch"] = "own"
    pairs: Literal["all", "matched"] = "all"
    constraint_space: Literal["spherical", "euclidean"] = "spherical"
    contrastive_weight: float = 5.0
    kl_weight: float = 1.0
    euclid_weight: float = 5.0
    counterexample_weight: float = 5.0
    counterexample_epoch: NonNegative = 8
    """Of 30; stretched to other numbers of epochs."""

    def loss_options(self) -> dict[str, Any]:
        names = "temperature", "negatives", "pairs", "constraint_space"
        weights = "contrastive_weight", "kl_weight", "counterexample_weight"
        return super().loss_options() | {name: getattr(self, name) for name in names + weights}


@register_method("mscd", capturable=True)
class MSCD(RMLVQA):
    recipe_type = MSCDRecipe
    recipe: MSCDRecipe
    answer_words: Tensor

    def __init__(self, recipe: MSCDRecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        width = self.backbone.embedding.embedding_dim
        self.prior_head = CosineClassifier(width, len(vocabulary.answers))
        words = torch.from_numpy(self.vocabulary.encode(vocabulary.answers)).long()
        self.register_buffer("answer_words", words)
        self.counterexamples_on = False

    def start_epoch(self, epoch: int) -> None:
        super().start_epoch(epoch)
        recipe = self.recipe
        started = epoch * PUBLISHED_EPOCHS >= recipe.counterexample_epoch * recipe.epochs
        self.counterexamples_on = started and recipe.counterexample_weight != 0

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        size = len(batch.tokens)
        encoding = (
            encode_with_counterexamples(self, batch, True)
            if self.counterexamples_on
            else self.encode(batch)
        )
        joint = encoding.joint[:size]
        logits, mismatched = encoding.logits.split([size, len(encoding.logits) - size])
        # The head takes directions, so the words' sum serves as their mean; pads are zero.
        words = self.answer_words[best_answers(labels.answers, labels.scores)]
        prior_cosine = self.prior_head(self.backbone.embedding(words).sum(1))
        cosine = self.spherical_head(joint)
        with stage("loss"):
            return self.loss(
                cosine,
                prior_cosine * self.recipe.prior_scale,
                (labels.answers, labels.scores),
                question_type=batch.question_type,
                euclid_logits=logits,
                counterexample_logits=mismatched.unflatten(0, (2, size))
                if len(mismatched)
                else None,
                joint=joint,
            )._asdict()
