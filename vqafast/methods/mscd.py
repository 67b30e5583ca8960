"""MSCD: co-debiasing in a spherical and a Euclidean space (Zhu et al. 2024)."""

from typing import Literal

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, NonNegative, Positive, Probability, Recipe
from vqafast.models.updn import Encoding
from vqafast.nn import CosineClassifier, MSCDLoss, answer_frequency
from vqafast.nn.mscd import best_answers
from vqafast.stages import stage

PUBLISHED_EPOCHS = 30


class MSCDRecipe(Recipe, frozen=True, kw_only=True):
    optimizer: Literal["adam", "adamw", "adamax"] = "adamw"
    learning_rate: Positive = 1e-3
    weight_decay: NonNegative = 1e-3
    scale: Positive = 16.0
    noise: NonNegative = 0.1
    margin: bool = True
    final_beta: Probability = 0.9
    prior_scale: Positive = 1.0
    temperature: Positive = 1.0
    negatives: Literal["own", "batch"] = "own"
    pairs: Literal["all", "matched"] = "all"
    contrastive_weight: float = 5.0
    kl_weight: float = 1.0
    euclid_weight: float = 5.0
    counterexample_weight: float = 5.0
    supcon_weight: float = 1.0
    counterexample_epoch: NonNegative = 8
    """Of 30; stretched to other numbers of epochs."""


class MSCD(Method):
    recipe_type = MSCDRecipe
    recipe: MSCDRecipe
    answer_words: Tensor

    def __init__(self, recipe: MSCDRecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        answers = len(vocabulary.answers)
        self.spherical_head = CosineClassifier(recipe.hidden, answers)
        self.prior_head = CosineClassifier(recipe.embedding_width, answers)
        words = torch.from_numpy(vocabulary.encode(vocabulary.answers)).long()
        self.register_buffer("answer_words", words)
        self.loss = MSCDLoss(
            torch.zeros(self.table_shape),
            torch.zeros(self.table_shape),
            scale=recipe.scale,
            noise=recipe.noise,
            margin=recipe.margin,
            final_beta=recipe.final_beta,
            temperature=recipe.temperature,
            negatives=recipe.negatives,
            pairs=recipe.pairs,
            contrastive_weight=recipe.contrastive_weight,
            kl_weight=recipe.kl_weight,
            euclid_weight=recipe.euclid_weight,
            counterexample_weight=recipe.counterexample_weight,
            supcon_weight=recipe.supcon_weight,
        )
        self.counterexamples_on = False

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        votes = labels.answers, labels.votes
        frequency, seen = answer_frequency(
            votes, question_type, *self.table_shape, labels.annotators
        )
        self.loss.frequency.copy_(frequency)
        self.loss.seen.copy_(seen)

    def start_epoch(self, epoch: int) -> None:
        recipe = self.recipe
        self.loss.set_epoch(epoch, recipe.epochs)
        started = epoch * PUBLISHED_EPOCHS >= recipe.counterexample_epoch * recipe.epochs
        self.counterexamples_on = started and recipe.counterexample_weight != 0

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        size = len(batch.tokens)
        encoding = (
            self._encode_with_counterexamples(batch)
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

    def scores(self, batch: Batch) -> Tensor:
        encoding = self.encode(batch)
        return self.loss.scores(self.spherical_head(encoding.joint), encoding.logits)

    def _encode_with_counterexamples(self, batch: Batch) -> Encoding:
        """The true pairs, then the questions with shuffled images, then the reverse."""
        images, size, device = batch.image_index, len(batch.tokens), batch.features.device
        questions = torch.arange(size, device=device)
        other_images = images[torch.randperm(size, device=device)]
        other_questions = torch.randperm(size, device=device)
        return self.backbone(
            batch.features,
            batch.tokens,
            image_index=torch.cat([images, other_images, images]),
            question_index=torch.cat([questions, questions, other_questions]),
            region_counts=batch.region_counts,
            tree=batch.tree,
        )
