"""Plain UpDn, the biased baseline."""

from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.methods.base import Method, register_method
from vqafast.methods.pieces import binary_cross_entropy
from vqafast.stages import stage


@register_method("updn", capturable=True)
class Plain(Method):
    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        logits = self.encode(batch).logits
        with stage("loss"):
            return {"total": binary_cross_entropy(logits, labels.answers, labels.scores)}
