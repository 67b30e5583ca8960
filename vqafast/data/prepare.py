"""Reads and checks a researcher's files once, into a prepared dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqafast.console import track
from vqafast.data.dataset import FEATURES_FOLDER, Split, write_manifest, write_split
from vqafast.data.features import read_features
from vqafast.data.features.store import FeatureStore, write_store
from vqafast.data.glove import read_glove
from vqafast.data.normalise import normalise
from vqafast.data.questions import Example, read_examples
from vqafast.data.references import NO_ANSWER, References, collect_references
from vqafast.data.vocabulary import Vocabulary, build_vocabulary
from vqafast.errors import VqaError, some
from vqafast.files import PathLike, new_folder, reading

Paths = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Summary:
    training_questions: int
    test_questions: int
    images: int
    words: int
    words_with_vectors: int
    answers: int
    question_types: int
    repeated_in_test: int
    """Training questions that were dropped because the test split has them too."""
    without_known_answer: int
    """Training questions that training skips, as no answer of theirs is in the vocabulary."""


def prepare(
    train: Paths,
    test: Paths,
    features: Paths,
    out: PathLike,
    *,
    glove: PathLike | None = None,
    min_answer_count: int | None = None,
) -> Summary:
    """Writes the dataset `out`, which appears only once it is complete.

    `train` and `test` are question and annotation files, or flat records; `features` are bottom-up
    TSV files or the HDF5 of `extract`. By default an answer is kept if it is the main answer of 9
    training questions, or of 1 below 100,000 questions.
    """
    files = {"train": _existing(train), "test": _existing(test)}
    feature_files = _existing(features)
    with new_folder(Path(out)) as folder:
        examples = {name: read_examples(paths) for name, paths in files.items()}
        given = len(examples["train"])
        examples["train"] = _without_test_questions(examples["train"], examples["test"])
        vocabulary = build_vocabulary(examples["train"], min_answer_count)
        if not vocabulary.answers:
            raise VqaError("no training answer is common enough to keep; lower --min-answer-count")
        vectors = None if glove is None else read_glove(Path(glove), vocabulary.words)
        images = chain.from_iterable(map(read_features, feature_files))
        store = write_store(folder / FEATURES_FOLDER, track(images, "Converting features"))
        splits = {
            name: _write_examples(folder, name, examples[name], files[name], vocabulary, store)
            for name in files
        }
        write_manifest(folder, vocabulary, vectors)
    return Summary(
        training_questions=len(splits["train"]),
        test_questions=len(splits["test"]),
        images=len(store.images),
        words=len(vocabulary.words),
        words_with_vectors=0 if vectors is None else int(np.isfinite(vectors[:, 0]).sum()),
        answers=len(vocabulary.answers),
        question_types=len(vocabulary.question_types),
        repeated_in_test=given - len(splits["train"]),
        without_known_answer=int((splits["train"].votes.sum(1) == 0).sum()),
    )


def _existing(paths: Paths) -> list[Path]:
    """Checked first, so that a mistyped last file does not wait behind an hour of reading."""
    listed = [paths] if isinstance(paths, str) or not isinstance(paths, Sequence) else paths
    if not listed:
        raise VqaError("train, test and features each need at least one file")
    for path in listed:
        with reading(path):
            Path(path).open("rb").close()
    return [Path(path) for path in listed]


def _without_test_questions(training: list[Example], test: list[Example]) -> list[Example]:
    """An id alone does not identify a question, since some datasets number each split from 0."""

    def identity(example: Example) -> object:
        return example.question_id, example.question.text, example.question.images

    tested = set(map(identity, test))
    kept = [example for example in training if identity(example) not in tested]
    if not kept:
        raise VqaError("every training question is also a test question; give different files")
    return kept


def _write_examples(
    folder: Path,
    name: str,
    examples: list[Example],
    sources: list[Path],
    vocabulary: Vocabulary,
    store: FeatureStore,
) -> Split:
    references = collect_references(
        {example.question_id: example.annotation for example in examples}
    )
    texts = [example.question.text for example in examples]
    split = Split(
        _image_positions(examples, sources, store),
        vocabulary.encode(texts),
        vocabulary.type_ids(texts, references.question_types),
        *_count_votes(references, vocabulary),
        references.annotators.astype(np.uint8),
    )
    write_split(folder, name, split, texts, references)
    return split


def _image_positions(
    examples: list[Example], sources: list[Path], store: FeatureStore
) -> NDArray[np.int32]:
    find = cache(store.find)
    positions = [find(example.question.images) for example in examples]
    if lacking := [example for example, at in zip(examples, positions, strict=True) if at is None]:
        images = list(dict.fromkeys(example.question.images[0] for example in lacking))
        raise VqaError(
            f"{', '.join(map(str, sources))}: {len(lacking):,} questions have no features, such "
            f"as question {lacking[0].question_id}. The missing images are {some(images)}; "
            f"the feature files have {some(store.images)}"
        )
    return np.array(positions, np.int32)


def _count_votes(
    references: References, vocabulary: Vocabulary
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    ids = {answer: index for index, answer in enumerate(vocabulary.answers)}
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
