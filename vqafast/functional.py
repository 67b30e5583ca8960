"""The fused functions. Inputs that no kernel serves, such as float64, go to the reference."""

from vqafast.ops.cross_entropy import fused as _cross_entropy_forms
from vqafast.ops.cross_entropy.interface import CrossEntropyFunctions
from vqafast.ops.dcce import fused as _dcce_forms
from vqafast.ops.dcce.interface import DCCEFunctions, DCCETerms
from vqafast.ops.dropout import fused as _dropout_forms
from vqafast.ops.dropout.interface import DropoutFunctions
from vqafast.ops.ensemble import fused as _ensemble_forms
from vqafast.ops.ensemble.interface import EnsembleFunctions
from vqafast.ops.gru import fused as _gru_forms
from vqafast.ops.gru.interface import GRUFunctions
from vqafast.ops.packed_gru import fused as _packed_gru_forms
from vqafast.ops.packed_gru.interface import PackedGRUFunctions
from vqafast.ops.region_attention import fused as _attention_forms
from vqafast.ops.region_attention.interface import RegionAttentionFunctions
from vqafast.ops.spherical import fused as _spherical_forms
from vqafast.ops.spherical.interface import SphericalFunctions, SphericalTerms
from vqafast.ops.supcon import supcon_loss
from vqafast.ops.weight_norm import fused as _weight_norm_forms
from vqafast.ops.weight_norm.interface import WeightNormFunctions

__all__ = [
    "DCCETerms",
    "SphericalTerms",
    "dcce_loss",
    "dcce_scores",
    "dropout",
    "margin_softmax_loss",
    "mscd_scores",
    "packed_gru",
    "question_gru",
    "region_attention",
    "row_cross_entropy",
    "spherical_loss",
    "supcon_loss",
    "symmetric_kl_loss",
    "vmf_contrastive_loss",
    "weight_norm",
]

_dcce = DCCEFunctions(_dcce_forms.loss, _dcce_forms.scores)
_spherical = SphericalFunctions(_spherical_forms.loss)

region_attention = RegionAttentionFunctions(_attention_forms.attend).region_attention
question_gru = GRUFunctions(_gru_forms.encode).question_gru
packed_gru = PackedGRUFunctions(_packed_gru_forms.run).packed_gru
dcce_loss = _dcce.dcce_loss
dcce_scores = _dcce.dcce_scores
margin_softmax_loss = _spherical.margin_softmax_loss
vmf_contrastive_loss = _spherical.vmf_contrastive_loss
symmetric_kl_loss = _spherical.symmetric_kl_loss
spherical_loss = _spherical.spherical_loss
mscd_scores = EnsembleFunctions(_ensemble_forms.scores).mscd_scores
row_cross_entropy = CrossEntropyFunctions(_cross_entropy_forms.losses).row_cross_entropy
dropout = DropoutFunctions(_dropout_forms.thin).dropout
weight_norm = WeightNormFunctions(_weight_norm_forms.normalise).weight_norm
