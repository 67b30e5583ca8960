"""UpDn with word embeddings (Anderson et al. 2018), under the research code's state dict keys."""

from typing import NamedTuple

from torch import Tensor, nn

from vqafast.nn import Dropout, FullyConnected, QuestionGRU, RegionAttention, WeightNormLinear
from vqafast.ops.gru.tree import PrefixTree
from vqafast.stages import stage


class Encoding(NamedTuple):
    """`question` has a row for each question, and the rest a row for each pairing."""

    question: Tensor
    attention: Tensor
    pooled: Tensor
    joint: Tensor
    logits: Tensor


class UpDn(nn.Module):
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
        self.v_att = RegionAttention(feature_width, hidden, hidden, attention_dropout)
        self.q_net = FullyConnected(hidden, hidden)
        self.v_net = FullyConnected(feature_width, hidden)
        classifier = nn.Sequential(
            WeightNormLinear(hidden, 2 * hidden),
            nn.ReLU(),
            Dropout(classifier_dropout),
            WeightNormLinear(2 * hidden, answers),
        )
        self.classifier = nn.ModuleDict({"main": classifier})

    @property
    def embedding(self) -> nn.Embedding:
        embedding = self.w_emb["emb"]
        assert isinstance(embedding, nn.Embedding)
        return embedding

    def forward(
        self,
        features: Tensor,
        tokens: Tensor,
        *,
        image_index: Tensor | None = None,
        question_index: Tensor | None = None,
        region_counts: Tensor | None = None,
        tree: PrefixTree | None = None,
    ) -> Encoding:
        """features [N, K, D] and tokens [Q, L], paired as in `RegionAttention`."""
        with stage("question"):
            question = self.q_emb["rnn"](tokens, self.embedding, tree)
        with stage("attention"):
            pooled, attention = self.v_att(
                features,
                question,
                image_index=image_index,
                question_index=question_index,
                region_counts=region_counts,
            )
        with stage("classifier"):
            asked = self.q_net(question)
            if question_index is not None:
                asked = asked.index_select(0, question_index)
            joint = asked * self.v_net(pooled)
            return Encoding(question, attention, pooled, joint, self.classifier["main"](joint))
