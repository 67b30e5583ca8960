"""The question encoder."""

from torch import Tensor, nn


class QuestionGRU(nn.GRU):
    """A one-layer `nn.GRU`, with its state dict, from token ids to the last state."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, batch_first=True)

    def forward(self, tokens: Tensor, embedding: nn.Embedding) -> Tensor:  # type: ignore[override]
        """tokens [B, L], padded on the left -> [B, hidden_size]. The GRU runs over the pads."""
        return super().forward(embedding(tokens))[1][0]
