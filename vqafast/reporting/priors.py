"""Answer shares by question type: the trivial answerers, and the page's distributions."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.data.dataset import Split
from vqafast.data.normalise import normalise
from vqafast.data.vocabulary import Vocabulary

# Without a floor, the rarest answer of a type is some annotator's slip.
LEAST_SHARE = 0.01
MOST_TYPES, MOST_ANSWERS = 70, 7
_LEAST_VISIBLE = 0.005


class Distribution(NamedTuple):
    question_type: str
    training_questions: int
    test_questions: int
    answers: list[str]
    shares: list[tuple[str, list[float]]]
    """Of each of `answers`: in training, in the test split, and in each row's predictions."""


def trivial_answers(vocabulary: Vocabulary, train: Split, test: Split) -> dict[str, list[str]]:
    """The test answers of three answerers that know nothing of a question but its type."""
    # A type without training votes gets the commonest answer of all, which is listed first.
    picks = np.zeros((3, len(vocabulary.question_types)), np.int64)
    for question_type, rows in _rows_by_type(train).items():
        shares = _vote_shares(train, rows)
        ranked = np.argsort(-shares, kind="stable")
        voted, common = int((shares > 0).sum()), int((shares >= LEAST_SHARE).sum())
        if voted:
            picks[:, question_type] = ranked[[0, min(1, voted - 1), max(0, common - 1)]]
    texts = np.array(vocabulary.answers, object)
    names = "prior", "second of the prior", "inverted prior"
    return dict(zip(names, texts[picks[:, test.question_type]].tolist(), strict=True))


def distributions(
    vocabulary: Vocabulary, train: Split, test: Split, predictions: Mapping[str, list[list[str]]]
) -> list[Distribution]:
    """Those of the types with the most test questions. `predictions` has each row's, by seed."""
    count = len(vocabulary.answers)
    ids = {answer: index for index, answer in enumerate(vocabulary.answers)}
    id_of = cache(lambda answer: ids.get(normalise(answer), count))
    predicted = {
        name: np.array([list(map(id_of, answers)) for answers in seeds], np.int32)
        for name, seeds in predictions.items()
    }
    training_rows = _rows_by_type(train)
    found = []
    largest = sorted(_rows_by_type(test).items(), key=lambda pair: -len(pair[1]))
    for question_type, rows in largest[:MOST_TYPES]:
        trained = training_rows.get(question_type, rows[:0])
        shares = [_vote_shares(train, trained, count), _vote_shares(test, rows, count)]
        for answers in predicted.values():
            given = answers[:, rows].ravel()
            shares.append(np.bincount(given, minlength=count)[:count] / len(given))
        table = np.array(shares)
        shown = np.argsort(-table.max(0), kind="stable")[:MOST_ANSWERS]
        shown = shown[table.max(0)[shown] >= _LEAST_VISIBLE]
        shown = shown[np.argsort(-table[0, shown], kind="stable")]
        found.append(
            Distribution(
                vocabulary.question_types[question_type],
                len(trained),
                len(rows),
                [vocabulary.answers[index] for index in shown],
                list(zip(["train", "test", *predicted], table[:, shown].tolist(), strict=True)),
            )
        )
    return found


def _rows_by_type(split: Split) -> dict[int, NDArray[np.int64]]:
    order = np.argsort(split.question_type, kind="stable")
    types, starts = np.unique(split.question_type[order], return_index=True)
    return dict(zip(types.tolist(), np.split(order, starts[1:]), strict=True))


def _vote_shares(split: Split, rows: NDArray[np.int64], answers: int = 0) -> NDArray[np.float64]:
    """Each question counts once, shared among its votes, of which some may be unknown answers."""
    weights = split.votes[rows] / split.annotators[rows, None]
    return np.bincount(split.answers[rows].ravel(), weights.ravel(), answers) / max(1, len(rows))
