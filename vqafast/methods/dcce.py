"""DCCE: counterfactual removal of shortcut and distribution bias (Song et al.)."""

from typing import Literal

import torch
from torch import Tensor, nn

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Count, Method, NonNegative, Positive, Recipe
from vqafast.models.updn import Encoding
from vqafast.nn import DCCELoss, Linear, answer_prior
from vqafast.stages import stage

PUBLISHED_EPOCHS = 22
WARM_UP_EPOCHS = 6
DECAY_EPOCHS = (14, 16, 18, 20)


class DCCERecipe(Recipe, frozen=True, kw_only=True):
    epochs: Count = PUBLISHED_EPOCHS
    batch_size: Count = 256
    optimizer: Literal["adam", "adamw", "adamax"] = "adam"
    learning_rate: Positive = 6e-4
    shortcut: Literal["tie", "nie", "off"] = "tie"
    distribution: Literal["tie", "nie", "off"] = "tie"
    penalty: Literal["binary", "softmax"] = "binary"
    peak_penalty_weight: NonNegative = 2.0

    def rate_at(self, epoch: int) -> float:
        """The authors' warm-up and decay, stretched to this many epochs."""
        position = epoch * PUBLISHED_EPOCHS / self.epochs
        warm_up = 0.25 + 0.75 * min(1.0, position / WARM_UP_EPOCHS)
        return self.learning_rate * warm_up * 0.25 ** sum(position >= at for at in DECAY_EPOCHS)


class DCCE(Method):
    recipe_type = DCCERecipe

    def __init__(self, recipe: DCCERecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        hidden, answers = recipe.hidden, len(vocabulary.answers)
        if recipe.shortcut != "off":
            self.question_branch = nn.Sequential(
                Linear(hidden, hidden),
                nn.ReLU(),
                Linear(hidden, hidden),
                nn.ReLU(),
                Linear(hidden, answers),
            )
            self.question_head = Linear(answers, answers)
        if recipe.distribution != "off":
            self.gate = Linear(hidden, 1)
        self.loss = DCCELoss(
            torch.zeros(self.table_shape),
            shortcut=recipe.shortcut,
            distribution=recipe.distribution,
            penalty=recipe.penalty,
            peak_penalty_weight=recipe.peak_penalty_weight,
        )

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        target = labels.answers, labels.scores
        self.loss.prior.copy_(answer_prior(target, question_type, *self.table_shape))

    def start_epoch(self, epoch: int) -> None:
        self.loss.set_epoch(epoch, self.recipe.epochs)

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        branches = self._branches(batch, encoding)
        if "question_logits" in branches:
            branches["question_head_logits"] = self.question_head(branches["question_logits"])
        with stage("loss"):
            return self.loss(encoding.logits, draw_answers(labels), **branches)._asdict()

    def scores(self, batch: Batch) -> Tensor:
        encoding = self.encode(batch)
        return self.loss.scores(encoding.logits, **self._branches(batch, encoding))

    def _branches(self, batch: Batch, encoding: Encoding) -> dict[str, Tensor]:
        branches = {}
        if self.loss.shortcut != "off":
            branches["question_logits"] = self.question_branch(encoding.question.detach())
        if self.loss.distribution != "off":
            branches.update(gate=self.gate(encoding.joint), question_type=batch.question_type)
        return branches


def draw_answers(labels: Labels) -> Tensor:
    """One answer a question, with probability in proportion to its votes."""
    running = labels.votes.cumsum(1)
    ticket = torch.rand(len(running), 1, device=running.device) * running[:, -1:]
    slot = (running <= ticket).sum(1, keepdim=True).clamp_max(running.shape[1] - 1)
    return labels.answers.gather(1, slot)[:, 0]
