"""What `prepare` found: sizes, coverage, what it left out, and how far the priors shift."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vqafast.data.dataset import Split
from vqafast.data.features.writer import Conversion
from vqafast.data.questions import Example
from vqafast.data.vocabulary import Vocabulary, main_answers, tokenize

# Rarer answers count as one: they differ between any two samples, which is no change of prior.
_COMPARED = 5


@dataclass(frozen=True)
class PriorShift:
    """The main answers of one question type, in training and in testing."""

    question_type: str
    training_questions: int
    test_questions: int
    training_answer: str
    """The commonest."""
    training_share: float
    test_answer: str
    test_share: float
    shift: float
    """Total variation: the share of answers that would have to change to make the two alike."""


@dataclass(kw_only=True)
class LeftOut:
    repeated_in_test: int = 0
    """Training questions that were dropped because the test split has them too."""
    alike_in_test: int = 0
    """Training questions that were kept, though the test asks the same of the same image."""
    without_answers: int = 0
    without_features: int = 0
    """These two count the questions that `drop_incomplete` left out."""


@dataclass
class Summary(LeftOut):
    training_questions: int
    test_questions: int
    images: int
    regions: tuple[int, int]
    """The fewest and the most that an image has."""
    feature_width: int
    shared_features: str | None
    words: int
    words_with_vectors: int
    answers: int
    question_types: int
    known_test_words: float
    """The share of the test questions' words that the vocabulary has."""
    answerable_test_questions: float | None
    """The share with an answer in the vocabulary; None if the test split has no answers."""
    without_known_answer: int
    """Training questions that training skips, as no answer of theirs is in the vocabulary."""
    repaired_images: int
    """Damaged in one row, and taken from another."""
    damaged_images: list[str]
    """What is wrong with each image that was left out of the store."""
    prior_shifts: list[PriorShift]


def summarise(
    examples: dict[str, list[Example]],
    splits: Sequence[Split],
    vocabulary: Vocabulary,
    vectors: NDArray[np.float32] | None,
    conversion: Conversion,
    is_shared: bool,
    left_out: LeftOut,
) -> Summary:
    (training, test), store = splits, conversion.store
    is_scored = bool(test.annotators.any())
    words = Counter(word for one in examples["test"] for word in tokenize(one.question.text))
    return Summary(
        training_questions=len(training),
        test_questions=len(test),
        images=len(store.images),
        regions=(int(store.region_counts.min()), int(store.region_counts.max())),
        feature_width=store.width,
        shared_features=str(store.folder.resolve()) if is_shared else None,
        words=len(vocabulary.words),
        words_with_vectors=0 if vectors is None else int(np.isfinite(vectors[:, 0]).sum()),
        answers=len(vocabulary.answers),
        question_types=len(vocabulary.question_types),
        known_test_words=sum(words[word] for word in vocabulary.words) / max(1, words.total()),
        answerable_test_questions=float(test.votes.any(1).mean()) if is_scored else None,
        without_known_answer=int((~training.votes.any(1)).sum()),
        repaired_images=conversion.repaired,
        damaged_images=list(conversion.damaged.values()),
        prior_shifts=prior_shifts(vocabulary, *examples.values()) if is_scored else [],
        **vars(left_out),
    )


def prior_shifts(
    vocabulary: Vocabulary, training: Sequence[Example], test: Sequence[Example]
) -> list[PriorShift]:
    """For each type that both splits have, the one with most test questions first."""
    trained, tested = (_answers_by_type(vocabulary, examples) for examples in (training, test))
    shifts = [_shift(name, trained[name], tested[name]) for name in tested if name in trained]
    return sorted(shifts, key=lambda shift: (-shift.test_questions, shift.question_type))


def mean_shift(shifts: Sequence[PriorShift]) -> float:
    """Over the test questions."""
    weighted = sum(shift.shift * shift.test_questions for shift in shifts)
    return weighted / sum(shift.test_questions for shift in shifts)


def _answers_by_type(
    vocabulary: Vocabulary, examples: Sequence[Example]
) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    pairs = zip(vocabulary.types_of(examples).tolist(), main_answers(examples), strict=True)
    for (type_id, answer), count in Counter(pairs).items():
        counts[vocabulary.question_types[type_id]][answer] = count
    return counts


def _shift(name: str, trained: Counter[str], tested: Counter[str]) -> PriorShift:
    sizes = trained.total(), tested.total()
    common = {answer for counts in (trained, tested) for answer, _ in counts.most_common(_COMPARED)}
    gaps = [trained[answer] / sizes[0] - tested[answer] / sizes[1] for answer in sorted(common)]
    (before, before_count), (after, after_count) = (
        counts.most_common(1)[0] for counts in (trained, tested)
    )
    shares = before_count / sizes[0], after_count / sizes[1]
    return PriorShift(
        name,
        *sizes,
        before,
        shares[0],
        after,
        shares[1],
        (sum(map(abs, gaps)) + abs(sum(gaps))) / 2,
    )
