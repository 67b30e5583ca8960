"""Backbones: questions and regions in, a joint representation out."""

from vqafast.models.base import BACKBONES, Backbone, Encoding, Pairs, register_backbone
from vqafast.models.top_down import TopDown
from vqafast.models.updn import UpDn

__all__ = ["BACKBONES", "Backbone", "Encoding", "Pairs", "TopDown", "UpDn", "register_backbone"]
