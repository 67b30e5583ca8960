"""The human answers of a split, in the flat form that the metric and the targets are made from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from vqafast.data.normalise import normalise
from vqafast.data.questions import Annotation
from vqafast.data.tables import QuestionId

# With fewer answers than this, each is an accepted reference rather than a vote.
LEAST_VOTERS = 4
NO_ANSWER = -1


@dataclass(frozen=True)
class References:
    question_ids: list[QuestionId]
    question_types: list[str | None]
    answer_types: list[str | None]
    answer_texts: list[str]
    """Each distinct answer, as it was written."""
    answers: NDArray[np.int32]
    """[Q, most answers]: positions in `answer_texts`, padded with NO_ANSWER."""

    @property
    def annotators(self) -> NDArray[np.int64]:
        return (self.answers != NO_ANSWER).sum(1)

    def take(self, rows: Iterable[int]) -> "References":
        """These questions alone, in this order."""
        picked = list(rows)
        return References(
            [self.question_ids[row] for row in picked],
            [self.question_types[row] for row in picked],
            [self.answer_types[row] for row in picked],
            self.answer_texts,
            self.answers[picked],
        )

    def recoded(self, codes: Iterable[int]) -> NDArray[np.int32]:
        """`answers`, with each of `answer_texts` replaced by its code and the padding kept."""
        return np.array([*codes, NO_ANSWER], np.int32)[self.answers]


def collect_references(annotations: Mapping[QuestionId, Annotation]) -> References:
    rows = annotations.values()
    every_answer = chain.from_iterable(row.answers for row in rows)
    positions: dict[str, int] = defaultdict(count().__next__)
    counts = np.array([len(row.answers) for row in rows])
    answers = np.full((len(counts), counts.max()), NO_ANSWER, np.int32)
    filled = np.arange(counts.max()) < counts[:, None]
    answers[filled] = np.fromiter(map(positions.__getitem__, every_answer), np.int32)
    return References(
        list(annotations),
        _one_spelling([row.question_type for row in rows]),
        _one_spelling([row.answer_type for row in rows]),
        list(positions),
        answers,
    )


def count_votes(
    references: References, known: Sequence[str]
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A `Split`'s `answers` and `votes`, for these known answers."""
    ids = {answer: index for index, answer in enumerate(known)}
    cast = references.recoded(
        ids.get(normalise(text), NO_ANSWER) for text in references.answer_texts
    )
    rows, columns = np.nonzero(cast != NO_ANSWER)
    pairs, counts = np.unique(rows * len(ids) + cast[rows, columns], return_counts=True)
    rows, answer_ids = np.divmod(pairs, len(ids))
    slots = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shape = len(cast), slots.max(initial=0) + 1
    answers, votes = np.zeros(shape, np.int32), np.zeros(shape, np.uint8)
    answers[rows, slots], votes[rows, slots] = answer_ids, counts
    return answers, votes


def _one_spelling(names: list[str | None]) -> list[str | None]:
    """Names that differ only in letter case all take the commonest spelling."""
    ranked = [name for name, _ in Counter(names).most_common() if name]
    commonest = {name.lower(): name for name in reversed(ranked)}
    spellings: dict[str | None, str] = {name: commonest[name.lower()] for name in ranked}
    return list(map(spellings.get, names))
