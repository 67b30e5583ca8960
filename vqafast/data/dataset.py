"""The prepared dataset on disk. docs/formats.md describes the layout."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from vqafast.data.features.store import FeatureStore, is_store
from vqafast.data.references import References
from vqafast.data.tables import QuestionId
from vqafast.data.vocabulary import Vocabulary
from vqafast.errors import VqaError
from vqafast.files import PathLike, check_format_version, read_json, reading, write_json

FORMAT_VERSION = 2
FEATURES_FOLDER = "features"
_MANIFEST, _WORD_VECTORS = "dataset.json", "word_vectors.safetensors"


@dataclass(frozen=True)
class Split:
    """A row for each question."""

    image: NDArray[np.int32]
    """Positions in the feature store."""
    tokens: NDArray[np.int32]
    question_type: NDArray[np.int32]
    answers: NDArray[np.int32]
    """[Q, n]: the in-vocabulary answers that got votes, padded with answer 0 and no votes."""
    votes: NDArray[np.uint8]
    annotators: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.image)


class _Manifest(msgspec.Struct):
    format_version: int
    vocabulary: Vocabulary
    features: str
    """The store's folder, from the dataset's."""
    has_word_vectors: bool
    # Format version 1 has neither of these.
    features_fingerprint: str | None = None
    shared_features: str | None = None
    """The whole path of a store that lies outside the dataset."""


class _Texts(msgspec.Struct):
    questions: list[str]
    question_ids: list[QuestionId]
    question_types: list[str | None]
    answer_types: list[str | None]
    answer_texts: list[str]


def is_dataset(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file() and (folder / "train.safetensors").is_file()


class Dataset:
    """A folder that `prepare` wrote. Its parts are read when they are first used."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        path = self.folder / _MANIFEST
        if not path.is_file():
            raise VqaError(
                f"{folder} is not a prepared dataset: it has no {_MANIFEST}; see `vqafast prepare`"
            )
        check_format_version(path, path.read_bytes(), FORMAT_VERSION)
        self._manifest: _Manifest = read_json(path, _Manifest)
        self.vocabulary = self._manifest.vocabulary

    @cached_property
    def features(self) -> FeatureStore:
        manifest, own = self._manifest, self.folder / FEATURES_FOLDER
        places = [own, self.folder / manifest.features, Path(manifest.shared_features or own)]
        stores = [place for place in dict.fromkeys(places) if is_store(place)]
        for store in map(FeatureStore, stores):
            if manifest.features_fingerprint in (None, store.fingerprint):
                return store
        fault = (
            f"{stores[0].resolve()} now holds other features than"
            if stores
            else f"{places[-1]} no longer holds the features that"
        )
        raise VqaError(
            f"{fault} {self.folder} was prepared with; copy or link those to {own}, "
            "or prepare the dataset again"
        )

    @cached_property
    def word_vectors(self) -> NDArray[np.float32] | None:
        """[words, width], NaN where GloVe lacks the word; None if prepared without GloVe."""
        return self._arrays(_WORD_VECTORS)["vectors"] if self._manifest.has_word_vectors else None

    def split(self, name: str) -> Split:
        """`name` is "train" or "test"."""
        arrays = self._arrays(f"{name}.safetensors")
        del arrays["human_answers"]
        return Split(**arrays)

    def questions(self, name: str) -> list[str]:
        return self._texts(name).questions

    def question_ids(self, name: str) -> list[QuestionId]:
        return self._texts(name).question_ids

    def has_answers(self, name: str) -> bool:
        """False for a test split that came without answers: it can be answered but not scored."""
        return bool(self.split(name).annotators.any())

    def references(self, name: str) -> References:
        texts = self._texts(name)
        answers = self._arrays(f"{name}.safetensors")["human_answers"]
        return References(
            texts.question_ids,
            texts.question_types,
            texts.answer_types,
            texts.answer_texts,
            answers,
        )

    def _texts(self, name: str) -> _Texts:
        return read_json(self.folder / f"{name}.json", _Texts)

    def _arrays(self, name: str) -> dict[str, Any]:
        with reading(self.folder / name):
            try:
                return safetensors.numpy.load_file(self.folder / name)
            except SafetensorError as error:
                raise VqaError(f"{self.folder / name} is damaged: {error}") from error


def write_split(
    folder: Path, name: str, split: Split, questions: list[str], references: References
) -> None:
    arrays = {**vars(split), "human_answers": references.answers}
    (folder / f"{name}.safetensors").write_bytes(safetensors.numpy.save(arrays))
    texts = _Texts(
        questions,
        references.question_ids,
        references.question_types,
        references.answer_types,
        references.answer_texts,
    )
    write_json(folder / f"{name}.json", texts)


def write_manifest(
    folder: Path,
    vocabulary: Vocabulary,
    word_vectors: NDArray[np.float32] | None,
    store: FeatureStore,
) -> None:
    if word_vectors is not None:
        (folder / _WORD_VECTORS).write_bytes(safetensors.numpy.save({"vectors": word_vectors}))
    # With both paths, the dataset may move alone or together with a store that it shares.
    whole = str(store.folder.resolve())
    relative = os.path.relpath(whole, folder.resolve())
    manifest = _Manifest(
        FORMAT_VERSION,
        vocabulary,
        relative,
        word_vectors is not None,
        store.fingerprint,
        None if relative == FEATURES_FOLDER else whole,
    )
    write_json(folder / _MANIFEST, manifest)
