"""Plain UpDn, the biased baseline."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.methods.base import Method
from vqafast.stages import stage


class Plain(Method):
    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        logits = self.encode(batch).logits.float()
        with stage("loss"):
            target = torch.zeros_like(logits).scatter_add(1, labels.answers, labels.scores)
            summed = F.binary_cross_entropy_with_logits(logits, target, reduction="sum")
            return {"total": summed / len(logits)}

    def scores(self, batch: Batch) -> Tensor:
        return self.encode(batch).logits
