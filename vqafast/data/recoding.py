"""A prepared dataset as a model with other words or answers than the dataset's sees it."""

from dataclasses import replace

import msgspec
import numpy as np

from vqafast.data.dataset import Dataset, Split
from vqafast.data.normalise import normalise
from vqafast.data.references import NO_ANSWER, References, count_votes
from vqafast.data.vocabulary import Tokenizer, Vocabulary


def vocabulary_for(data: Dataset, tokenizer: Tokenizer, top_answers: int) -> Vocabulary:
    """From the training questions alone. With top_answers=0 the answers are the dataset's."""
    vocabulary = msgspec.structs.replace(data.vocabulary, tokenizer=tokenizer)
    if top_answers:
        answers = _by_frequency(data.references("train"))[:top_answers]
        vocabulary = msgspec.structs.replace(vocabulary, answers=answers)
    if tokenizer == data.vocabulary.tokenizer:
        return vocabulary
    texts = dict.fromkeys([*data.questions("train"), *vocabulary.answers])
    words = dict.fromkeys(word for text in texts for word in vocabulary.tokenize(text))
    return msgspec.structs.replace(vocabulary, words=list(words))


def split_in(vocabulary: Vocabulary, data: Dataset, name: str) -> Split:
    split = data.split(name)
    if vocabulary == data.vocabulary:
        return split
    texts = data.questions(name)
    types = [data.vocabulary.question_types[at] for at in split.question_type]
    answers, votes = count_votes(data.references(name), vocabulary.answers)
    return replace(
        split,
        tokens=vocabulary.encode(texts),
        question_type=vocabulary.type_ids(texts, types),
        answers=answers,
        votes=votes,
    )


def _by_frequency(references: References) -> list[str]:
    """Normalised answers, by how many questions have them as their most voted one."""
    texts, codes = np.unique(
        np.array(list(map(normalise, references.answer_texts)), object), return_inverse=True
    )
    cast = references.recoded(codes)
    support = np.stack([(cast == column[:, None]).sum(1) for column in cast.T], 1)
    main = cast[np.arange(len(cast)), (support * (cast != NO_ANSWER)).argmax(1)]
    counts = np.bincount(main[main != NO_ANSWER])
    return texts[(-counts).argsort(kind="stable")[: np.count_nonzero(counts)]].tolist()
