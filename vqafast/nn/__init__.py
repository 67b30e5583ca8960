"""Drop-in modules over the fused functions. They need torch alone and work with any backbone."""

from vqafast.nn.attention import RegionAttention
from vqafast.nn.dcce import DCCELoss
from vqafast.nn.fused_module import use_reference
from vqafast.nn.gru import QuestionGRU
from vqafast.nn.layers import (
    CosineClassifier,
    Dropout,
    FullyConnected,
    Linear,
    WeightNormLinear,
    mlp,
)
from vqafast.nn.mscd import MSCDLoss, MSCDTerms
from vqafast.nn.skip_thoughts import SkipThoughtsEncoder
from vqafast.nn.spherical import MarginSoftmaxLoss, SymmetricKLLoss, VMFContrastiveLoss
from vqafast.nn.tables import answer_frequency, answer_prior

__all__ = [
    "CosineClassifier",
    "DCCELoss",
    "Dropout",
    "FullyConnected",
    "Linear",
    "MSCDLoss",
    "MSCDTerms",
    "MarginSoftmaxLoss",
    "QuestionGRU",
    "RegionAttention",
    "SkipThoughtsEncoder",
    "SymmetricKLLoss",
    "VMFContrastiveLoss",
    "WeightNormLinear",
    "answer_frequency",
    "answer_prior",
    "mlp",
    "use_reference",
]
