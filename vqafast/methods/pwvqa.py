"""PW-VQA: CF-VQA with an explain-away fusion, less both modalities' effects (Vosoughi et al.)."""

from torch import Tensor

from vqafast.methods.base import register_method
from vqafast.methods.counterfactual import Counterfactual
from vqafast.methods.pieces import WarmUpRecipe
from vqafast.models.architecture import Positive

FLOOR = 5e-11


class PWVQARecipe(WarmUpRecipe, frozen=True, kw_only=True):
    alpha: Positive = 1.5


@register_method("pwvqa", capturable=True)
class PWVQA(Counterfactual):
    recipe_type = PWVQARecipe
    recipe: PWVQARecipe
    keeps_vision = True

    def fusion(self, vqa: Tensor, question: Tensor, vision: Tensor) -> Tensor:
        k, q, v, alpha = vqa.sigmoid(), question.sigmoid(), vision.sigmoid(), self.recipe.alpha
        pairs, triple = k * v + (k + v) * q, k * v * q
        return ((pairs + FLOOR) * (triple**alpha + FLOOR)).log() / (alpha + 1)
