"""Scores every row's answers again on one test split, question by question."""

from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.data.dataset import Dataset
from vqafast.data.tables import QuestionId
from vqafast.errors import VqaError, some
from vqafast.evaluation.metric import Scorer
from vqafast.reporting.intervals import Interval, paired_interval
from vqafast.reporting.priors import trivial_answers
from vqafast.reporting.runs import Run

# From this accuracy up an answer counts as right: two of ten votes earn 0.6.
RIGHT = 0.5
MOST_ANSWER_TYPES = 8
_PAPERS_COLUMNS = {"yes/no": "Yes/No", "number": "Number", "other": "Other"}


class Column(NamedTuple):
    title: str
    answer_type: str | None
    """None for all questions."""
    questions: NDArray[np.int64]


@dataclass(frozen=True)
class Answerer:
    """A row or a trivial baseline. Each list and `scores` has an entry a seed."""

    answers: list[list[str]]
    accuracies: list[dict[str, Any]]
    scores: NDArray[np.float32]

    def figures(self, column: Column) -> list[float]:
        if column.answer_type is None:
            return [accuracy["overall"] for accuracy in self.accuracies]
        return [accuracy["perAnswerType"][column.answer_type] for accuracy in self.accuracies]

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        """Which questions its first seed gets right."""
        return self.scores[0] >= RIGHT


class Comparison:
    """The rows and the trivial baselines on the test split of `data`."""

    def __init__(
        self, rows: dict[str, list[Run]], baseline: str, data: Dataset, evaluator: str
    ) -> None:
        self.data, self.baseline = data, baseline
        self.train, self.test = data.split("train"), data.split("test")
        self.references = data.references("test")
        self.columns = _columns(self.references.answer_types)
        self._scorer = cache(lambda version: Scorer(self.references, version))
        self._evaluator = evaluator
        self.rows = {name: self._row(runs) for name, runs in rows.items()}
        trivial = trivial_answers(data.vocabulary, self.train, self.test)
        self.trivial = {name: self._answerer([answers]) for name, answers in trivial.items()}

    def interval(self, row: Answerer, against: Answerer, column: Column) -> Interval:
        picked = column.questions
        return paired_interval(
            row.scores[:, picked], against.scores[:, picked], self.test.image[picked]
        )

    def strongest_trivial(self, column: Column) -> str:
        return max(self.trivial, key=lambda name: self.trivial[name].figures(column))

    def corrects(self, name: str) -> NDArray[np.bool_]:
        """Which questions the baseline gets wrong and this row right, in their first seeds."""
        if name not in self.rows:
            raise VqaError(f"no row is named {name!r}; they are {some(list(self.rows), 8)}")
        return self.rows[name].right & ~self.rows[self.baseline].right

    def corrected(self, name: str, but_not: str | None = None) -> list[QuestionId]:
        """The questions that the row `name` corrects and, if given, the row `but_not` does not."""
        chosen = self.corrects(name) & (True if but_not is None else ~self.corrects(but_not))
        return [self.references.question_ids[row] for row in np.flatnonzero(chosen)]

    def human_answers(self, row: int) -> list[tuple[str, int]]:
        texts = self.references.answer_texts
        given = self.references.answers[row, : self.test.annotators[row]].tolist()
        return Counter(texts[index] for index in given).most_common()

    def _answerer(self, answers: list[list[str]]) -> Answerer:
        scorer = self._scorer(self._evaluator)
        scores = np.array(list(map(scorer.per_question, answers)), np.float32)
        return Answerer(answers, list(map(scorer.accuracy, answers)), scores)

    def _row(self, runs: list[Run]) -> Answerer:
        ids, folder = self.references.question_ids, self.data.folder
        row = self._answerer([run.answers(ids, folder) for run in runs])
        # Two datasets can number their questions alike, so the ids alone prove little.
        for run, answers, accuracy in zip(runs, row.answers, row.accuracies, strict=True):
            if run.metrics.evaluator != self._evaluator:
                accuracy = self._scorer(run.metrics.evaluator).accuracy(answers)
            if run.metrics.test and run.metrics.test.overall != accuracy["overall"]:
                raise VqaError(
                    f"{run.folder} recorded {run.metrics.test.overall:.2f}, but its answers score "
                    f"{accuracy['overall']:.2f} on {folder}, so it was tested on other data; "
                    "a report compares runs on one test split"
                )
        return row


def _columns(answer_types: list[str | None]) -> list[Column]:
    """All, then the papers' three answer types in their order, then a dataset's own."""
    largest = [name for name, _ in Counter(filter(None, answer_types)).most_common()]
    order = [*_PAPERS_COLUMNS, *sorted(name.lower() for name in largest)]
    types = np.array(answer_types, object)
    return [Column("All", None, np.arange(len(types)))] + [
        Column(_PAPERS_COLUMNS.get(name.lower(), name), name, np.flatnonzero(types == name))
        for name in sorted(largest[:MOST_ANSWER_TYPES], key=lambda name: order.index(name.lower()))
    ]
