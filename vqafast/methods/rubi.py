"""RUBi: a question-only branch masks the logits in training (Cadene et al. 2019)."""

from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.methods.base import Method, register_method
from vqafast.methods.pieces import WarmUpRecipe, bias_branch, draw_answers, summed, widened
from vqafast.stages import stage


@register_method("rubi", capturable=True)
class RUBi(Method):
    recipe_type = WarmUpRecipe

    def __init__(self, recipe: WarmUpRecipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(recipe, vocabulary, feature_width)
        self.question_branch, self.question_head = bias_branch(self, self.backbone.question_width)

    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        encoding = self.encode(batch)
        question = self.question_branch(encoding.question.detach())
        head = self.question_head(question)
        with stage("loss"):
            masked, answer = encoding.logits * widened(question).sigmoid(), draw_answers(labels)
            return summed(
                fused=self.ops.row_cross_entropy(masked, answer).mean(),
                question=self.ops.row_cross_entropy(head, answer).mean(),
            )
