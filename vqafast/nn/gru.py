"""The question encoder."""

from torch import Tensor, nn

from vqafast.nn.matrices import MatrixModule
from vqafast.ops.gru.tree import PrefixTree
from vqafast.ops.optimizer.interface import Matrix


class QuestionGRU(MatrixModule):
    """From token ids to the last state, with the state dict of a one-layer `nn.GRU`."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        for name, parameter in nn.GRU(input_size, hidden_size).named_parameters():
            self.register_parameter(name, parameter)

    def matrices(self) -> dict[str, Matrix]:
        return {"input": Matrix(self.weight_ih_l0), "hidden": Matrix(self.weight_hh_l0)}

    def forward(
        self, tokens: Tensor, embedding: nn.Embedding, tree: PrefixTree | None = None
    ) -> Tensor:
        """tokens [B, L], padded on the left and best left on the CPU -> [B, hidden_size]."""
        if embedding.max_norm is not None or embedding.scale_grad_by_freq or embedding.sparse:
            raise ValueError("embedding must not use max_norm, scale_grad_by_freq or sparse")
        return self.ops.question_gru(
            tokens,
            embedding.weight,
            self.working.get("input", self.weight_ih_l0),
            self.working.get("hidden", self.weight_hh_l0),
            self.bias_ih_l0,
            self.bias_hh_l0,
            padding_idx=embedding.padding_idx,
            tree=tree,
        )
