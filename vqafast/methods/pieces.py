"""The heads, targets and terms that several methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vqafast.data.batches import Batch, Labels
from vqafast.methods.base import Method, Recipe, Rule
from vqafast.models import Encoding
from vqafast.models.architecture import Count, Positive
from vqafast.nn import Linear, answer_frequency, answer_prior, mlp
from vqafast.ops.checks import working_dtype

_PUBLISHED_EPOCHS = 22
_WARM_UP_EPOCHS = 6
_DECAY_EPOCHS = (14, 16, 18, 20)


class WarmUpRecipe(Recipe, frozen=True, kw_only=True):
    """RUBi's, which CF-VQA, PW-VQA and DCCE took over."""

    epochs: Count = _PUBLISHED_EPOCHS
    batch_size: Count = 256
    optimizer: Rule = "adam"
    learning_rate: Positive = 6e-4

    def rate_at(self, epoch: int) -> float:
        """The authors' warm-up and decay, stretched to this many epochs."""
        position = epoch * _PUBLISHED_EPOCHS / self.epochs
        warm_up = 0.25 + 0.75 * min(1.0, position / _WARM_UP_EPOCHS)
        return self.learning_rate * warm_up * 0.25 ** sum(position >= at for at in _DECAY_EPOCHS)


def bias_branch(method: Method, width: int) -> tuple[nn.Module, nn.Module]:
    """An MLP from one modality alone to the answers, and the layer after it that its loss uses."""
    hidden, answers = method.backbone.branch_width, len(method.vocabulary.answers)
    return mlp(width, hidden, hidden, answers), Linear(answers, answers)


def prior_table(method: Method, labels: Labels, question_type: Tensor) -> Tensor:
    return answer_prior((labels.answers, labels.scores), question_type, *method.table_shape)


def frequency_tables(
    method: Method, labels: Labels, question_type: Tensor
) -> tuple[Tensor, Tensor]:
    votes = labels.answers, labels.votes
    return answer_frequency(votes, question_type, *method.table_shape, labels.annotators)


def draw_answers(labels: Labels) -> Tensor:
    """One answer a question, with probability in proportion to its votes."""
    running = labels.votes.cumsum(1)
    ticket = torch.rand(len(running), 1, device=running.device) * running[:, -1:]
    slot = (running <= ticket).sum(1, keepdim=True).clamp_max(running.shape[1] - 1)
    return labels.answers.gather(1, slot)[:, 0]


def encode_with_counterexamples(method: Method, batch: Batch, both_ways: bool) -> Encoding:
    """The true pairs, then the questions with shuffled images, then if `both_ways` the reverse."""
    images, size, device = batch.image_index, len(batch.tokens), batch.features.device
    questions = torch.arange(size, device=device)
    pairings = [(images, questions), (images[torch.randperm(size, device=device)], questions)]
    if both_ways:
        pairings.append((images, torch.randperm(size, device=device)))
    image_index, question_index = map(torch.cat, zip(*pairings, strict=True))
    return method.encode(batch._replace(image_index=image_index), question_index)


def widened(tensor: Tensor) -> Tensor:
    """In the dtype that losses are computed in."""
    return tensor.to(working_dtype(tensor))


def binary_cross_entropy(logits: Tensor, answers: Tensor, scores: Tensor) -> Tensor:
    """Against sparse scores, summed over the answers and averaged over the batch."""
    logits = widened(logits)
    return (F.softplus(logits).sum() - (scores * logits.gather(1, answers)).sum()) / len(logits)


def summed(**terms: Tensor) -> dict[str, Tensor]:
    """What `Method.losses` returns when every term has weight 1."""
    return {"total": torch.stack(list(terms.values())).sum(), **terms}
