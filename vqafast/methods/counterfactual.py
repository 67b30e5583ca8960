"""What CF-VQA and PW-VQA share: three branches, fused, less a counterfactual of them."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method
from vqafast.methods.pieces import WarmUpRecipe, bias_branch, draw_answers, summed, widened
from vqafast.models import Pairs
from vqafast.stages import stage


class Counterfactual(Method):
    recipe_type = WarmUpRecipe
    keeps_vision = False
    """Whether the direct effect that the read-out subtracts sees the image."""

    def __init__(self, recipe: WarmUpRecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        self.question_branch, self.question_head = bias_branch(self, self.backbone.question_width)
        self.vision_branch, self.vision_head = bias_branch(self, feature_width)
        self.constant = nn.Parameter(torch.tensor(0.0))

    @abstractmethod
    def fusion(self, vqa: Tensor, question: Tensor, vision: Tensor) -> Tensor:
        """G of the three branches' logits, any of which may be the constant."""

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        vqa, question, vision = self.branches(batch)
        question_head, vision_head = self.question_head(question), self.vision_head(vision)
        with stage("loss"):
            answer, entropy = draw_answers(labels), self.ops.row_cross_entropy
            vqa, question, vision = map(widened, (vqa, question, vision))
            total_effect = self.fusion(vqa, question, vision)
            direct_effect = self.fusion(self.constant, question.detach(), self.constant)
            return summed(
                fused=entropy(total_effect, answer).mean(),
                question=entropy(question_head, answer).mean(),
                vision=entropy(vision_head, answer).mean(),
                kl=entropy(direct_effect, total_effect.detach().softmax(1)).mean(),
            )

    def scores(self, batch: Batch) -> Tensor:
        total_effect, direct_effect = self._effects(batch)
        return total_effect - direct_effect

    def effects(self, batch: Batch) -> dict[str, Tensor]:
        return dict(zip(("total effect", "direct effect"), self._effects(batch), strict=True))

    def branches(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        encoding = self.encode(batch)
        pairs = Pairs(batch.image_index, None, batch.region_counts)
        shares = pairs.is_region(batch.features)[:, None].to(batch.features.dtype)
        mean_region = (shares @ batch.features)[:, 0] / shares.sum(2)
        return (
            encoding.logits,
            self.question_branch(encoding.question.detach()),
            self.vision_branch(pairs.images(mean_region)),
        )

    def _effects(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """In float64, since both are near 0 for an answer that the question makes likely."""
        vqa, question, vision = (logits.double() for logits in self.branches(batch))
        constant = self.constant.double()
        return (
            self.fusion(vqa, question, vision),
            self.fusion(constant, question, vision if self.keeps_vision else constant),
        )
