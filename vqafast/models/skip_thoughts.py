"""The UpDn that DCCE, CF-VQA and PW-VQA were published on, with a skip-thoughts encoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from vqafast.console import console
from vqafast.data.skip_thoughts import read_skip_thoughts
from vqafast.data.vocabulary import Vocabulary
from vqafast.models.architecture import Architecture, Count, Probability, Whole
from vqafast.models.base import register_backbone
from vqafast.models.top_down import TopDown
from vqafast.nn import Dropout, SkipThoughtsEncoder, mlp
from vqafast.nn.skip_thoughts import GLIMPSES
from vqafast.ops.gru.packing import PAD, Packing, Plan, pack


class SkipThoughtsArchitecture(Architecture, frozen=True, kw_only=True):
    embedding_width: Count = 620
    hidden: Count = 2048
    classifier_dropout: Probability = 0.0
    top_answers: Whole = 3000
    encoder_width: Count = 2400
    encoder_dropout: Probability = 0.25
    word_attention_width: Count = 512
    skip_thoughts: str = ""
    """The folder of the published files. Without it the encoder starts at random."""


@register_backbone("skip-thoughts", capturable=True)
class SkipThoughts(TopDown):
    architecture_type = SkipThoughtsArchitecture
    tokenizer = "skip-thoughts"

    def __init__(
        self, recipe: SkipThoughtsArchitecture, vocabulary: Vocabulary, feature_width: int
    ) -> None:
        super().__init__()
        self._recipe, self._words = recipe, vocabulary.words
        self.embedding = nn.Embedding(len(vocabulary.words) + 2, recipe.embedding_width, PAD)
        self.encoder = SkipThoughtsEncoder(
            recipe.embedding_width,
            recipe.encoder_width,
            recipe.word_attention_width,
            recipe.encoder_dropout,
        )
        self.add_attention(
            feature_width, GLIMPSES * recipe.encoder_width, recipe.hidden, recipe.attention_dropout
        )
        narrow = self.branch_width
        self.classifier = layers = mlp(recipe.hidden, narrow, narrow, len(vocabulary.answers))
        layers.insert(len(layers) - 1, Dropout(recipe.classifier_dropout))

    @staticmethod
    def plan(tokens: Tensor, capacities: Sequence[int]) -> Plan:
        return pack(tokens, capacities)

    @property
    def branch_width(self) -> int:
        return max(1, self.joint_width // 2)

    @torch.no_grad()
    def load_pretrained(self) -> None:
        recipe = self._recipe
        if not recipe.skip_thoughts:
            console.print(
                "The question encoder starts at random; for the published one, as its authors "
                "used, give --skip-thoughts FOLDER"
            )
            return
        arrays = read_skip_thoughts(
            Path(recipe.skip_thoughts), self._words, recipe.embedding_width, recipe.encoder_width
        )
        encoder = self.encoder
        places = self.embedding.weight[1:], encoder.weight_ih, encoder.weight_hh, encoder.bias
        for place, array in zip(places, arrays, strict=True):
            place.copy_(torch.from_numpy(array))

    def encode_questions(self, tokens: Tensor, plan: Plan | None) -> Tensor:
        return self.encoder(tokens, self.embedding, plan if isinstance(plan, Packing) else None)
