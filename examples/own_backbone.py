"""A backbone of one's own: a bag of words, and dot-product attention over the regions.

vqafast train DATASET --plugin examples/own_backbone.py --backbone bag --method dcce --out RUN
"""

import torch
from torch import nn

from vqafast.models import Architecture, Backbone, register_backbone


class BagArchitecture(Architecture, frozen=True, kw_only=True):
    """Each field joins any method's recipe, or changes a default in it."""

    hidden: int = 256
    key_width: int = 64


@register_backbone("bag")
class BagOfWords(Backbone):
    architecture_type = BagArchitecture

    def __init__(self, recipe, vocabulary, feature_width):
        super().__init__()
        self.question_width = self.joint_width = hidden = recipe.hidden
        pad = len(vocabulary.words)
        self.embedding = nn.Embedding(pad + 1, recipe.embedding_width, padding_idx=pad)
        self.words = nn.Sequential(nn.Linear(recipe.embedding_width, hidden), nn.Tanh())
        self.query = nn.Linear(hidden, recipe.key_width)
        self.key = nn.Linear(feature_width, recipe.key_width)
        self.value = nn.Linear(feature_width, hidden)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(hidden, len(vocabulary.answers)))

    def encode_questions(self, tokens, plan):
        return self.words(self.embedding(tokens).sum(1))

    def fuse(self, features, question, pairs):
        """`pairs` brings rows that are by image or by question to a row for each pairing."""
        question = pairs.questions(question)
        logits = torch.einsum("bkh,bh->bk", pairs.images(self.key(features)), self.query(question))
        is_region = pairs.images(pairs.is_region(features))
        attention = logits.masked_fill(~is_region, -torch.inf).softmax(1)
        pooled = torch.einsum("bk,bkd->bd", attention, pairs.images(features))
        return attention, pooled, question * self.value(pooled)
