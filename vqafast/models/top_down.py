"""The half that both UpDn networks share: the question attends over the regions."""

from torch import Tensor

from vqafast.models.base import Backbone, Pairs
from vqafast.nn import FullyConnected, RegionAttention
from vqafast.stages import stage


class TopDown(Backbone):
    """A subclass makes its question encoder, calls `add_attention`, and makes its classifier."""

    def add_attention(
        self, feature_width: int, question_width: int, hidden: int, dropout: float
    ) -> None:
        self.question_width, self.joint_width = question_width, hidden
        self.v_att = RegionAttention(feature_width, question_width, hidden, dropout)
        self.q_net = FullyConnected(question_width, hidden)
        self.v_net = FullyConnected(feature_width, hidden)

    def fuse(self, features: Tensor, question: Tensor, pairs: Pairs) -> tuple[Tensor, ...]:
        with stage("attention"):
            pooled, attention = self.v_att(features, question, **pairs._asdict())
        with stage("classifier"):
            return attention, pooled, pairs.questions(self.q_net(question)) * self.v_net(pooled)
