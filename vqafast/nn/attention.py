"""UpDn's question-guided attention."""

from torch import Tensor

from vqafast.nn.fused_module import FusedModule
from vqafast.nn.layers import FullyConnected, WeightNormLinear


class RegionAttention(FusedModule):
    """Attention and pooling, with the state dict of the research code's `NewAttention`."""

    def __init__(
        self, feature_width: int, question_width: int, hidden: int, dropout: float = 0.2
    ) -> None:
        super().__init__()
        self.v_proj = FullyConnected(feature_width, hidden)
        self.q_proj = FullyConnected(question_width, hidden)
        self.linear = WeightNormLinear(hidden, 1)
        # It cancels in the softmax, and is kept only for its key.
        self.linear.bias.requires_grad_(False)
        self.dropout = dropout

    def forward(
        self,
        features: Tensor,
        question: Tensor,
        *,
        image_index: Tensor | None = None,
        question_index: Tensor | None = None,
        region_counts: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """features [N, K, D], question [Q, question_width] -> pooled [B, D], weights [B, K].

        Pair b is image image_index[b] and question question_index[b], by default both b. Each image
        and question is projected once, however many pairs it is in.
        """
        query = self.q_proj(question)
        projection = self.v_proj.main[0]
        return self.ops.region_attention(
            features,
            projection.weight,
            projection.bias,
            query if question_index is None else query.index_select(0, question_index),
            self.linear.weight.squeeze(0),
            image_index=image_index,
            region_counts=region_counts,
            dropout=self.dropout if self.training else 0.0,
        )
