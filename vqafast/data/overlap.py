"""Finds the questions that both splits have."""

from collections.abc import Callable
from functools import cache

from vqafast.data.features.names import image_key, may_be_one_image
from vqafast.data.questions import Example, Question
from vqafast.data.vocabulary import tokenize


def wording() -> Callable[[Question], str]:
    """A key that is the same for the same words about the same image."""
    image = cache(image_key)
    return lambda question: " ".join([image(question.images[0]), "\n", *tokenize(question.text)])


def without_test_questions(
    training: list[Example], test: list[Example]
) -> tuple[list[Example], int]:
    """The training questions to keep, and how many of those a test question is worded like.

    Where one numbering runs through both splits, the ids decide: VQA asks some questions twice, of
    different people, and VQA-CP's standard split parts them. Otherwise the wording decides.
    """
    tested = {example.question_id: example.question for example in test}
    is_repeat = {
        example.question_id: _is_same(example.question, tested[example.question_id])
        for example in training
        if example.question_id in tested
    }
    is_one_numbering = all(is_repeat.values()) and all(
        example.question.has_own_id for split in (training, test) for example in split
    )
    key = wording()
    wordings = set(map(key, tested.values()))
    kept = [example for example in training if not is_repeat.get(example.question_id)]
    unlike = [example for example in kept if key(example.question) not in wordings]
    return (kept, len(kept) - len(unlike)) if is_one_numbering else (unlike, 0)


def _is_same(one: Question, other: Question) -> bool:
    return tokenize(one.text) == tokenize(other.text) and may_be_one_image(one.images, other.images)
