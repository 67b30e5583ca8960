"""UpDn with word embeddings (Anderson et al. 2018), under the research code's state dict keys."""

from collections import OrderedDict
from typing import Self

from torch import Tensor, nn

from vqafast.data.vocabulary import Vocabulary
from vqafast.models.architecture import Architecture
from vqafast.models.base import register_backbone
from vqafast.models.top_down import TopDown
from vqafast.nn import Dropout, QuestionGRU, WeightNormLinear
from vqafast.nn.layers import AnswerLayer
from vqafast.ops.gru.packing import Plan
from vqafast.ops.gru.tree import PrefixTree


@register_backbone("glove", capturable=True)
class UpDn(TopDown):
    """Token id `words` is the pad: a zero vector that is never trained."""

    def __init__(
        self,
        words: int,
        answers: int,
        feature_width: int = 2048,
        *,
        embedding_width: int = 300,
        hidden: int = 1024,
        attention_dropout: float = 0.2,
        classifier_dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.w_emb = nn.ModuleDict(
            {"emb": nn.Embedding(words + 1, embedding_width, padding_idx=words)}
        )
        self.q_emb = nn.ModuleDict({"rnn": QuestionGRU(embedding_width, hidden)})
        self.add_attention(feature_width, hidden, hidden, attention_dropout)
        classifier = nn.Sequential(
            WeightNormLinear(hidden, 2 * hidden),
            nn.ReLU(),
            Dropout(classifier_dropout),
            AnswerLayer(2 * hidden, answers),
        )
        self.classifier = nn.Sequential(OrderedDict(main=classifier))

    @classmethod
    def build(cls, recipe: Architecture, vocabulary: Vocabulary, feature_width: int) -> Self:
        return cls(
            len(vocabulary.words),
            len(vocabulary.answers),
            feature_width,
            embedding_width=recipe.embedding_width,
            hidden=recipe.hidden,
            attention_dropout=recipe.attention_dropout,
            classifier_dropout=recipe.classifier_dropout,
        )

    @property
    def embedding(self) -> nn.Embedding:  # type: ignore[override]
        embedding = self.w_emb["emb"]
        assert isinstance(embedding, nn.Embedding)
        return embedding

    def encode_questions(self, tokens: Tensor, plan: Plan | None) -> Tensor:
        return self.q_emb["rnn"](
            tokens, self.embedding, plan if isinstance(plan, PrefixTree) else None
        )
