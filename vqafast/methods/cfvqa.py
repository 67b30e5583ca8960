"""CF-VQA: the total effect less the question's direct effect (Niu et al. 2021)."""

from typing import Literal

from torch import Tensor

from vqafast.methods.base import register_method
from vqafast.methods.counterfactual import Counterfactual
from vqafast.methods.pieces import WarmUpRecipe
from vqafast.ops.dcce.reference import FUSION_FLOOR


class CFVQARecipe(WarmUpRecipe, frozen=True, kw_only=True):
    fusion: Literal["sum", "harmonic"] = "sum"


@register_method("cfvqa", capturable=True)
class CFVQA(Counterfactual):
    recipe_type = CFVQARecipe
    recipe: CFVQARecipe

    def fusion(self, vqa: Tensor, question: Tensor, vision: Tensor) -> Tensor:
        if self.recipe.fusion == "sum":
            return ((vqa + vision + question).sigmoid() + FUSION_FLOOR).log()
        product = vqa.sigmoid() * vision.sigmoid() * question.sigmoid()
        return (product + FUSION_FLOOR).log() - product.log1p()
