"""Lends layers the fused optimizer's working copies of their matrices."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from torch import Tensor, nn

from vqafast.nn.fused_module import FusedModule
from vqafast.ops.optimizer.interface import Matrix


class MatrixModule(FusedModule):
    """Where `working` has a matrix's name, the layer multiplies by that tensor as it is."""

    working: Mapping[str, Tensor] = {}

    def matrices(self) -> dict[str, Matrix]:
        raise NotImplementedError


class ModelMatrices:
    """The trainable matrices of a model's layers."""

    def __init__(self, model: nn.Module) -> None:
        layers = [module for module in model.modules() if isinstance(module, MatrixModule)]
        self._places = {
            (layer, name): matrix
            for layer in layers
            for name, matrix in layer.matrices().items()
            if matrix.parameter.requires_grad and (matrix.gain is None or matrix.gain.requires_grad)
        }
        self.matrices = list(self._places.values())

    @contextmanager
    def lending(self, copies: Sequence[Tensor | None]) -> Iterator[None]:
        """Outside this block the layers use their parameters, so they never see a stale copy."""
        for (layer, name), copy in zip(self._places, copies, strict=True):
            if copy is not None:
                vars(layer).setdefault("working", {})[name] = copy
        try:
            yield
        finally:
            for layer, _ in self._places:
                vars(layer).pop("working", None)
