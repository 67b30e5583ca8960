"""The official VQA accuracy, as its 2021 and 2017 evaluators compute it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
        self._humans = cache(
            lambda spelling: references.recoded(self._coded(references.answer_texts, spelling))
        )

    def accuracy(self, predictions: Sequence[str], *, per_question: bool = False) -> dict[str, Any]:
        credits, full_credit = self._credits(predictions)

        def per_cent(group: Sequence[int]) -> float:
            """In whole numbers, so that an exact tie rounds up, as in the evaluators' Python 2."""
            whole = full_credit * len(group)
            return (20_000 * sum(group) + whole) // (2 * whole) / 100

        def by(names: Iterable[object]) -> dict[str, float]:
            groups = defaultdict(list)
            for name, credit in zip(names, credits, strict=True):
                if name is not None:
                    groups[str(name)].append(credit)
            return {name: per_cent(groups[name]) for name in sorted(groups)}

        result = {
            "overall": per_cent(credits),
            "perAnswerType": by(self.references.answer_types),
            "perQuestionType": by(self.references.question_types),
        }
        if per_question:
            result["perQuestion"] = by(self.references.question_ids)
        return result

    def per_question(self, predictions: Sequence[str]) -> NDArray[np.float64]:
        """Each question's accuracy, from 0 to 1 and unrounded."""
        credits, full_credit = self._credits(predictions)
        return np.array([credit / full_credit for credit in credits])

    def _coded(self, texts: Iterable[str], spelling: Spelling) -> list[int]:
        code = cache(lambda text: self._codes.setdefault(spelling(text), len(self._codes)))
        return list(map(code, texts))

    def _credits(self, predictions: Sequence[str]) -> tuple[list[int], int]:
        """Each question's accuracy as a whole number, and the number that stands for 100%."""
        rules = self._rules

        def matches(human_spelling: Spelling, prediction_spelling: Spelling) -> NDArray[np.int64]:
            predicted = np.array(self._coded(predictions, prediction_spelling))
            return (self._humans(human_spelling) == predicted[:, None]).sum(1)

        written = self._humans(rules.humans_agreeing)
        agreed = ((written == written[:, :1]) | (written == NO_ANSWER)).all(1)
        votes = np.where(
            agreed,
            matches(rules.humans_agreeing, rules.prediction_when_agreeing),
            matches(rules.humans_disagreeing, normalise),
        )
        # Each annotator is left out in turn, and three matches among the rest earn full credit.
        annotators = self.references.annotators
        thirds = votes * np.minimum(votes - 1, 3) + (annotators - votes) * np.minimum(votes, 3)
        if (few := annotators < LEAST_VOTERS).any():
            thirds = np.where(few, 3 * annotators * (matches(normalise, normalise) > 0), thirds)
        common = lcm(*np.unique(annotators).tolist())
        pairs = zip(thirds.tolist(), annotators.tolist(), strict=True)
        return [earned * (common // count) for earned, count in pairs], 3 * common
