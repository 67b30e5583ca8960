"""The question encoder of DCCE's authors: a skip-thoughts GRU, then attention over its states."""

import torch
from torch import Tensor, nn

from vqafast.nn.layers import Linear
from vqafast.nn.matrices import MatrixModule
from vqafast.ops.gru.packing import Packing, pack
from vqafast.ops.optimizer.interface import Matrix

GLIMPSES = 2


class SkipThoughtsEncoder(MatrixModule):
    """Its GRU's gates are in `nn.GRU`'s order, and have no hidden-side bias."""

    def __init__(
        self, input_size: int, hidden_size: int, attention_width: int = 512, dropout: float = 0.25
    ) -> None:
        super().__init__()
        inputs = nn.Linear(input_size, 3 * hidden_size)
        self.weight_ih, self.bias = inputs.weight, inputs.bias
        self.weight_hh = nn.Linear(hidden_size, 3 * hidden_size, bias=False).weight
        # A last bias would cancel in the softmax.
        self.attention = nn.Sequential(
            Linear(hidden_size, attention_width),
            nn.ReLU(),
            Linear(attention_width, GLIMPSES, bias=False),
        )
        self.dropout = dropout

    def matrices(self) -> dict[str, Matrix]:
        return {"input": Matrix(self.weight_ih), "hidden": Matrix(self.weight_hh)}

    def forward(
        self, tokens: Tensor, embedding: nn.Embedding, packing: Packing | None = None
    ) -> Tensor:
        """tokens [B, L], padded on the right with 0 and best left on the CPU -> [B, 2 hidden_size].

        Every question needs a word.
        """
        packing = packing or pack(tokens)
        words, places = (ids.to(self.bias.device, non_blocking=True) for ids in packing[:2])
        states = self.ops.packed_gru(
            embedding(words),
            packing.step_sizes,
            self.working.get("input", self.weight_ih),
            self.working.get("hidden", self.weight_hh),
            self.bias,
            dropout=self.dropout if self.training else 0.0,
        )
        # Pads get no weight, so any state will do; spreading them keeps a GPU's sums from queueing.
        anywhere = torch.arange(places.numel(), device=places.device) % len(states)
        rows = torch.where(places.flatten() < 0, anywhere, places.flatten())

        def padded(packed: Tensor) -> Tensor:
            return packed.index_select(0, rows).unflatten(0, places.shape)

        logits = padded(self.attention(states)).masked_fill(places[:, :, None] < 0, -torch.inf)
        return (logits.softmax(1).mT @ padded(states)).flatten(1)
