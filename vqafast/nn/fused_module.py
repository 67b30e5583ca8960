"""The switch between the fused functions and their references."""

from types import ModuleType

from torch import nn

from vqafast import functional, reference


class FusedModule(nn.Module):
    fused = True

    @property
    def ops(self) -> ModuleType:
        return functional if self.fused else reference


def use_reference(model: nn.Module, enabled: bool = True) -> None:
    """Makes every vqafast module inside `model` compute in plain PyTorch, or fused again."""
    for module in model.modules():
        if isinstance(module, FusedModule):
            module.fused = not enabled
