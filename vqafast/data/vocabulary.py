"""Words, answers and question types, all taken from the training questions alone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import repeat
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from vqafast.data.normalise import normalise
from vqafast.data.questions import Annotation, Example

Tokenizer = Literal["glove", "skip-thoughts"]
QUESTION_LENGTH = 14
# Skip-thoughts questions are not cut in the research code; VQA v2's longest has under 30 words.
_LONGEST_QUESTION = 64
_SKIP_THOUGHTS_MARKS = str.maketrans("-/", "  ", "?!'\u2019\"$:@(),.;")
OTHER_TYPE = "none of the above"
# Below this many training questions, every training answer is kept.
LARGE_DATASET = 100_000
LARGE_DATASET_ANSWER_COUNT = 9
_OPENING_WORDS = 3
_LEAST_OPENINGS = 20
_LEAST_OPENING_SHARE = 0.005
_CHINESE_MARKS = str.maketrans("\uff0c\uff1f\u3002", "   ")
_CHINESE_CHARACTER = re.compile("[\u4e00-\u9fff]")


def tokenize(text: str) -> list[str]:
    """The research code's rule, which GloVe's entry for "'s" suits."""
    if not text.isascii():
        # Chinese has no spaces, so each character is a word. Word processors curl apostrophes.
        spaced = _CHINESE_CHARACTER.sub(r" \g<0> ", text.translate(_CHINESE_MARKS))
        text = spaced.replace("\u2019", "'")
    return text.lower().replace(",", "").replace("?", "").replace("'s", " 's").split()


class Vocabulary(msgspec.Struct, frozen=True, omit_defaults=True):
    words: list[str]
    answers: list[str]
    question_types: list[str]
    tokenizer: Tokenizer = "glove"

    @property
    def length(self) -> int:
        """The most words of a question that are read."""
        return QUESTION_LENGTH if self.tokenizer == "glove" else _LONGEST_QUESTION

    def tokenize(self, text: str) -> list[str]:
        return tokenize(text if self.tokenizer == "glove" else text.translate(_SKIP_THOUGHTS_MARKS))

    def encode(self, texts: Iterable[str]) -> NDArray[np.int32]:
        """A row of word ids for each text, laid out as the tokenizer's research code does."""
        return self._left_padded(texts) if self.tokenizer == "glove" else self._right_padded(texts)

    def _right_padded(self, texts: Iterable[str]) -> NDArray[np.int32]:
        """The pad is 0 and words count from 1. Unknown words and empty texts get the next id."""
        unknown = len(self.words) + 1
        ids = {word: index for index, word in enumerate(self.words, 1)}

        @cache
        def row(text: str) -> list[int]:
            return [ids.get(word, unknown) for word in self.tokenize(text)[: self.length] or [""]]

        rows = list(map(row, texts))
        longest = max(map(len, rows), default=1)
        return np.array([tokens + [0] * (longest - len(tokens)) for tokens in rows], np.int32)

    def _left_padded(self, texts: Iterable[str]) -> NDArray[np.int32]:
        """14 wide. Pads and unknown words have id len(words)."""
        pad = len(self.words)
        ids = {word: index for index, word in enumerate(self.words)}
        rows: list[int] = []
        for text in texts:
            tokens = tokenize(text)[:QUESTION_LENGTH]
            rows += [pad] * (QUESTION_LENGTH - len(tokens))
            rows += map(ids.get, tokens, repeat(pad))
        return np.array(rows, np.int32).reshape(-1, QUESTION_LENGTH)

    def type_ids(self, texts: Iterable[str], annotated: Iterable[str | None]) -> NDArray[np.int32]:
        """The annotated type if training had it, else the longest type that opens the question."""
        ids = {name: index for index, name in enumerate(self.question_types)}
        longest = max(len(name.split()) for name in ids)

        def type_id(text: str, name: str | None) -> int:
            if name and name.lower() in ids:
                return ids[name.lower()]
            matches = (ids[opening] for opening in _openings(text, longest) if opening in ids)
            return next(matches, ids[OTHER_TYPE])

        return np.array(list(map(type_id, texts, annotated)), np.int32)

    def types_of(self, examples: Sequence[Example]) -> NDArray[np.int32]:
        return self.type_ids(
            (example.question.text for example in examples),
            (example.annotation.question_type for example in examples),
        )


def main_answers(examples: Sequence[Example]) -> list[str]:
    """Each question's annotated main answer, or else its commonest; normalised."""
    normalised = cache(normalise)

    def main_answer(annotation: Annotation) -> str:
        if annotation.main_answer is not None:
            return normalised(annotation.main_answer)
        if len(annotation.answers) == 1:
            return normalised(annotation.answers[0])
        return Counter(map(normalised, annotation.answers)).most_common(1)[0][0]

    return [main_answer(example.annotation) for example in examples]


def build_vocabulary(
    training: Sequence[Example],
    min_answer_count: int | None = None,
    listed_answers: Sequence[str] | None = None,
) -> Vocabulary:
    if min_answer_count is None:
        min_answer_count = LARGE_DATASET_ANSWER_COUNT if len(training) >= LARGE_DATASET else 1
    if listed_answers is None:
        counts = Counter(main_answers(training))
        answers = [answer for answer, count in counts.most_common() if count >= min_answer_count]
    else:
        answers = list(dict.fromkeys(map(normalise, listed_answers)))
    # Answers' words are included because MSCD embeds the answers too.
    texts = dict.fromkeys([*(example.question.text for example in training), *answers])
    words = dict.fromkeys(word for text in texts for word in tokenize(text))
    return Vocabulary(list(words), answers, _question_types(training))


def _question_types(training: Sequence[Example]) -> list[str]:
    """The annotated types or, if there are none, the questions' common opening words."""
    names = {name.lower() for example in training if (name := example.annotation.question_type)}
    if not names:
        counts = Counter(
            opening
            for example in training
            for opening in _openings(example.question.text, _OPENING_WORDS)
        )
        least = max(_LEAST_OPENINGS, _LEAST_OPENING_SHARE * len(training))
        names = {opening for opening, count in counts.items() if count >= least}
    return sorted(names | {OTHER_TYPE})


def _openings(text: str, longest: int) -> list[str]:
    """The first `longest` words, then ever fewer. "What's" is one word, as in VQA's own types."""
    words = text.lower().replace("?", " ").replace(",", " ").split()[:longest]
    return [" ".join(words[:length]) for length in range(len(words), 0, -1)]
