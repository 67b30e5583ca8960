"""Backbones: questions and regions in, a joint representation out."""

from vqafast.models.architecture import Architecture
from vqafast.models.base import BACKBONES, Backbone, Encoding, Pairs, register_backbone
from vqafast.models.skip_thoughts import SkipThoughts
from vqafast.models.top_down import TopDown
from vqafast.models.updn import UpDn

__all__ = [
    "BACKBONES",
    "Architecture",
    "Backbone",
    "Encoding",
    "Pairs",
    "SkipThoughts",
    "TopDown",
    "UpDn",
    "register_backbone",
]
