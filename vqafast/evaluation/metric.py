"""The official VQA accuracy, as its 2021 and 2017 evaluators compute it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vqafast.data.normalise import normalise, strip_punctuation, trim
from vqafast.data.references import LEAST_VOTERS, NO_ANSWER, References
from vqafast.errors import VqaError

Spelling = Callable[[str], str]


@dataclass(frozen=True)
class _Evaluator:
    """How the humans' answers and the prediction are spelled before they are compared."""

    humans_agreeing: Spelling
    prediction_when_agreeing: Spelling
    humans_disagreeing: Spelling


EVALUATORS = {
    "2021": _Evaluator(trim, trim, normalise),
    "2017": _Evaluator(str, normalise, strip_punctuation),
}


def accuracy(
    references: References,
    predictions: Sequence[str],
    evaluator: str | int = "2021",
    *,
    per_question: bool = False,
) -> dict[str, Any]:
    """`overall`, `perAnswerType` and `perQuestionType` in per cent, from an answer a question."""
    return Scorer(references, evaluator).accuracy(predictions, per_question=per_question)


class Scorer:
    """Scores many sets of predictions, spelling the humans' answers only once."""

    def __init__(self, references: References, evaluator: str | int = "2021") -> None:
        if str(evaluator) not in EVALUATORS:
            raise VqaError(f"unknown evaluator {evaluator!r}; choose {' or '.join(EVALUATORS)}")
        if not references.annotators.all():
            raise VqaError("questions without answers cannot be scored")
        self.references, self._rules = references, EVALUATORS[str(evaluator)]
        self._codes: dict[str, int] = {}
        self._coder = cache(self._new_coder)
        self._humans = cache(
            lambda spelling: references.recoded(map(self._coder(spelling), references.answer_texts))
        )
        self._annotators = references.annotators
        written = self._humans(self._rules.humans_agreeing)
        self._agreed = ((written == written[:, :1]) | (written == NO_ANSWER)).all(1)
        self._groups = {
            "perAnswerType": _Groups(references.answer_types),
            "perQuestionType": _Groups(references.question_types),
        }

    def accuracy(self, predictions: Sequence[str], *, per_question: bool = False) -> dict[str, Any]:
        credits, full_credit = self._credits(predictions)
        groups = dict(self._groups)
        if per_question:
            groups["perQuestion"] = _Groups(self.references.question_ids)
        return {"overall": _per_cent(int(credits.sum()), full_credit * len(credits))} | {
            key: by.per_cents(credits, full_credit) for key, by in groups.items()
        }

    def per_question(self, predictions: Sequence[str]) -> NDArray[np.float64]:
        """Each question's accuracy, from 0 to 1 and unrounded."""
        credits, full_credit = self._credits(predictions)
        return np.asarray(credits / full_credit, np.float64)

    def _new_coder(self, spelling: Spelling) -> Callable[[str], int]:
        return cache(lambda text: self._codes.setdefault(spelling(text), len(self._codes)))

    def _credits(self, predictions: Sequence[str]) -> tuple[NDArray[Any], int]:
        """Each question's accuracy as a whole number, and the number that stands for 100%."""
        rules, annotators = self._rules, self._annotators

        def matches(human_spelling: Spelling, prediction_spelling: Spelling) -> NDArray[np.int64]:
            predicted = np.fromiter(map(self._coder(prediction_spelling), predictions), np.int32)
            return (self._humans(human_spelling) == predicted[:, None]).sum(1)

        votes = np.where(
            self._agreed,
            matches(rules.humans_agreeing, rules.prediction_when_agreeing),
            matches(rules.humans_disagreeing, normalise),
        )
        # Each annotator is left out in turn, and three matches among the rest earn full credit.
        thirds = votes * np.minimum(votes - 1, 3) + (annotators - votes) * np.minimum(votes, 3)
        if (few := annotators < LEAST_VOTERS).any():
            thirds = np.where(few, 3 * annotators * (matches(normalise, normalise) > 0), thirds)
        common = lcm(*np.unique(annotators).tolist())
        # With dozens of different counts of annotators, only Python's integers are large enough.
        return thirds * (
            common // annotators.astype(np.int64 if common < 2**31 else object)
        ), 3 * common


class _Groups:
    """The questions that share each name. Those named None are in no group."""

    def __init__(self, names: Sequence[object]) -> None:
        self._names = sorted({name for name in names if name is not None}, key=str)
        numbers = {name: number for number, name in enumerate([*self._names, None])}
        self._numbers = np.fromiter(map(numbers.__getitem__, names), np.int64)
        self._sizes = np.bincount(self._numbers, minlength=len(numbers))

    def per_cents(self, credits: NDArray[Any], full_credit: int) -> dict[str, float]:
        sums = np.zeros(len(self._sizes), credits.dtype)
        np.add.at(sums, self._numbers, credits)
        groups = zip(self._names, sums.tolist(), self._sizes.tolist(), strict=False)
        return {str(name): _per_cent(earned, full_credit * size) for name, earned, size in groups}


def _per_cent(part: int, whole: int) -> float:
    """In whole numbers, so that an exact tie rounds up, as in the evaluators' Python 2."""
    return (20_000 * part + whole) // (2 * whole) / 100
