"""What a method asks of a backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from vqafast.data.vocabulary import Tokenizer, Vocabulary
from vqafast.models.architecture import Architecture
from vqafast.ops.gru.packing import Plan
from vqafast.ops.gru.tree import shared_tree
from vqafast.registry import Registry
from vqafast.stages import stage


class Encoding(NamedTuple):
    """`question` has a row for each question, and the rest a row for each pairing."""

    question: Tensor
    attention: Tensor
    pooled: Tensor
    joint: Tensor
    logits: Tensor


class Pairs(NamedTuple):
    """Pair b is image image_index[b] and question question_index[b], by default both b."""

    image_index: Tensor | None
    question_index: Tensor | None
    region_counts: Tensor | None

    def images(self, by_image: Tensor) -> Tensor:
        """[N, ...] -> [B, ...]."""
        return _rows(by_image, self.image_index)

    def questions(self, by_question: Tensor) -> Tensor:
        """[Q, ...] -> [B, ...]."""
        return _rows(by_question, self.question_index)

    def is_region(self, features: Tensor) -> Tensor:
        """[N, K]: which rows of features [N, K, D] are not padding."""
        if self.region_counts is None:
            return features.new_ones(features.shape[:2], dtype=torch.bool)
        return torch.arange(features.shape[1], device=features.device) < self.region_counts[:, None]


def _rows(tensor: Tensor, index: Tensor | None) -> Tensor:
    return tensor if index is None else tensor.index_select(0, index)


class Backbone(nn.Module, ABC):
    """Made from (recipe, vocabulary, feature_width). It sets the four attributes below."""

    architecture_type: ClassVar[type[Architecture]] = Architecture
    """The settings that it adds to any method's recipe, and the defaults that it changes."""
    tokenizer: ClassVar[Tokenizer] = "glove"

    embedding: nn.Embedding
    """Of the tokens, with zeros for the pad."""
    classifier: nn.Module
    """From the joint vector to the answers' logits."""
    question_width: int
    joint_width: int

    @classmethod
    def build(cls, recipe: Architecture, vocabulary: Vocabulary, feature_width: int) -> Self:
        return cls(recipe, vocabulary, feature_width)

    @staticmethod
    def plan(tokens: Tensor, capacities: Sequence[int]) -> Plan:
        """Works out ahead, on the CPU, what `encode_questions` is given beside the tokens."""
        return shared_tree(tokens, capacities)

    @property
    def branch_width(self) -> int:
        """Of the hidden layers in a method's bias branches."""
        return self.joint_width

    def load_pretrained(self) -> None:
        """Called once, as training starts; never when a checkpoint is loaded."""

    @abstractmethod
    def encode_questions(self, tokens: Tensor, plan: Plan | None) -> Tensor:
        """[Q, L] -> [Q, question_width]."""

    @abstractmethod
    def fuse(self, features: Tensor, question: Tensor, pairs: Pairs) -> tuple[Tensor, ...]:
        """The attention [B, K], the pooled features [B, D] and the joint vector of each pair."""

    def forward(
        self,
        features: Tensor,
        tokens: Tensor,
        *,
        image_index: Tensor | None = None,
        question_index: Tensor | None = None,
        region_counts: Tensor | None = None,
        tree: Plan | None = None,
    ) -> Encoding:
        """features [N, K, D] and tokens [Q, L], paired as in `Pairs`."""
        with stage("question"):
            question = self.encode_questions(tokens, tree)
        pairs = Pairs(image_index, question_index, region_counts)
        attention, pooled, joint = self.fuse(features, question, pairs)
        with stage("classifier"):
            return Encoding(question, attention, pooled, joint, self.classifier(joint))


BACKBONES = Registry[Backbone]("backbone", Backbone)
register_backbone = BACKBONES.register
