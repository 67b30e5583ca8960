"""DCCE: counterfactual removal of shortcut and distribution bias (Song et al.)."""

from typing import Literal

import torch
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, register_method
from vqafast.methods.pieces import WarmUpRecipe, bias_branch, draw_answers, prior_table
from vqafast.models import Encoding
from vqafast.models.architecture import NonNegative
from vqafast.nn import DCCELoss, Linear
from vqafast.stages import stage


class DCCERecipe(WarmUpRecipe, frozen=True, kw_only=True):
    shortcut: Literal["tie", "nie", "off"] = "tie"
    distribution: Literal["tie", "nie", "off"] = "tie"
    penalty: Literal["binary", "softmax"] = "binary"
    peak_penalty_weight: NonNegative = 2.0


@register_method("dcce", capturable=True)
class DCCE(Method):
    recipe_type = DCCERecipe

    def __init__(self, recipe: DCCERecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        if recipe.shortcut != "off":
            width = self.backbone.question_width
            self.question_branch, self.question_head = bias_branch(self, width)
        if recipe.distribution != "off":
            self.gate = Linear(self.backbone.joint_width, 1)
        self.loss = DCCELoss(
            torch.zeros(self.table_shape),
            shortcut=recipe.shortcut,
            distribution=recipe.distribution,
            penalty=recipe.penalty,
            peak_penalty_weight=recipe.peak_penalty_weight,
        )

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        self.loss.prior.copy_(prior_table(self, labels, question_type))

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

    def effects(self, batch: Batch) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        logits, branches = encoding.logits, self._branches(batch, encoding)
        # Certain logits have a total effect of 0, which leaves the direct effect alone.
        direct = -self.loss.scores(torch.full_like(logits, 1e4), **branches)
        total = self.loss.scores(logits, **branches) + direct
        return {"total effect": total, "direct effect": direct}

    def _branches(self, batch: Batch, encoding: Encoding) -> dict[str, Tensor]:
        branches = {}
        if self.loss.shortcut != "off":
            branches["question_logits"] = self.question_branch(encoding.question.detach())
        if self.loss.distribution != "off":
            branches.update(gate=self.gate(encoding.joint), question_type=batch.question_type)
        return branches
