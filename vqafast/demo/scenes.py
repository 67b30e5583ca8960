"""Generates scenes and questions about them, as VQA-CP JSON and bottom-up TSV files.

A scene has one region for each of its objects. A region shows the object's kind clearly and its
attributes faintly, so a model that cannot read them falls back on the commonest answer. The
commonest value of each attribute in training is the rarest in the test split.
"""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.files import write_json

KINDS = (
    "ball",
    "bike",
    "boat",
    "box",
    "car",
    "chair",
    "cup",
    "hat",
    "kite",
    "lamp",
    "sign",
    "vase",
)
OBJECTS = 4
FEATURE_WIDTH = 64
QUESTIONS_PER_SCENE = 4
ANNOTATORS = 10
_ANNOTATOR_SLIPS = 0.08
# The test priors are the training priors to this power: reversed, and flatter.
_TEST_SKEW = -0.4
_KIND_STRENGTH = 5.0
_ATTRIBUTE_STRENGTH = 2.0


class Attribute(NamedTuple):
    question_type: str
    question: str
    answer_type: str
    values: tuple[str, ...]
    falloff: float
    """In training, each value is this many times as common as the one before."""


ATTRIBUTES = (
    Attribute(
        "what color is the",
        "What color is the {}?",
        "other",
        ("white", "red", "blue", "green", "yellow", "black"),
        0.5,
    ),
    Attribute(
        "what is the",
        "What is the {} made of?",
        "other",
        ("wood", "metal", "plastic", "glass"),
        0.4,
    ),
    Attribute(
        "where is the",
        "Where is the {}?",
        "other",
        ("floor", "table", "shelf", "grass", "street"),
        0.45,
    ),
    Attribute(
        "how many", "How many stripes are on the {}?", "number", ("2", "1", "3", "0", "4"), 0.45
    ),
    Attribute("is the", "Is the {} wet?", "yes/no", ("no", "yes"), 0.15),
    Attribute("does the", "Does the {} look new?", "yes/no", ("yes", "no"), 0.15),
)


@dataclass(frozen=True)
class SceneFiles:
    train: list[Path]
    test: list[Path]
    features: Path


def write_scenes(
    folder: Path,
    seed: int,
    *,
    train_scenes: int = 4000,
    test_scenes: int = 1000,
    shuffle_features: bool = False,
) -> SceneFiles:
    """`shuffle_features` gives each scene another's features, leaving only priors to learn."""
    random = np.random.default_rng(seed)
    kinds = np.stack(
        [random.permutation(len(KINDS))[:OBJECTS] for _ in range(train_scenes + test_scenes)]
    )
    values = np.concatenate(
        [_draw_values(random, train_scenes, 1.0), _draw_values(random, test_scenes, _TEST_SKEW)]
    )
    features = _render(random, kinds, values)
    folder.mkdir(parents=True)
    splits = {"train": range(train_scenes), "test": range(train_scenes, len(kinds))}
    files = {
        name: _write_questions(folder / f"scenes_{name}", random, scenes, kinds, values)
        for name, scenes in splits.items()
    }
    path = folder / "scenes_features.tsv"
    _write_features(path, random.permutation(features) if shuffle_features else features)
    return SceneFiles(files["train"], files["test"], path)


def _draw_values(random: np.random.Generator, scenes: int, skew: float) -> NDArray[np.int64]:
    """[scenes, objects, attributes]."""
    columns = []
    for attribute in ATTRIBUTES:
        prior = attribute.falloff ** (skew * np.arange(len(attribute.values)))
        columns.append(random.choice(len(prior), (scenes, OBJECTS), p=prior / prior.sum()))
    return np.stack(columns, 2)


def _render(
    random: np.random.Generator, kinds: NDArray[np.int64], values: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Unit noise, plus one direction for the kind and one for each attribute's value."""
    directions = np.linalg.qr(random.normal(size=(FEATURE_WIDTH, FEATURE_WIDTH)))[0]
    features = (
        random.normal(size=(*kinds.shape, FEATURE_WIDTH)) + _KIND_STRENGTH * directions[kinds]
    )
    first = len(KINDS)
    for column, attribute in enumerate(ATTRIBUTES):
        features += _ATTRIBUTE_STRENGTH * directions[first + values[:, :, column]]
        first += len(attribute.values)
    return features.astype("<f4")


def _write_questions(
    stem: Path,
    random: np.random.Generator,
    scenes: range,
    kinds: NDArray[np.int64],
    values: NDArray[np.int64],
) -> list[Path]:
    questions, annotations = [], []
    for scene in scenes:
        topics = random.permutation(OBJECTS * len(ATTRIBUTES))[:QUESTIONS_PER_SCENE]
        for number, topic in enumerate(topics):
            region, column = divmod(topic, len(ATTRIBUTES))
            attribute = ATTRIBUTES[column]
            ids = {"question_id": 1000 * scene + number, "image_id": scene}
            questions.append(
                {**ids, "question": attribute.question.format(KINDS[kinds[scene, region]])}
            )
            annotations.append(
                {**ids, **_annotate(random, attribute, values[scene, region, column])}
            )
    paths = [Path(f"{stem}_questions.json"), Path(f"{stem}_annotations.json")]
    write_json(paths[0], questions)
    write_json(paths[1], annotations)
    return paths


def _annotate(random: np.random.Generator, attribute: Attribute, truth: int) -> dict[str, Any]:
    guesses = random.integers(len(attribute.values), size=ANNOTATORS)
    votes = np.where(random.random(ANNOTATORS) < _ANNOTATOR_SLIPS, guesses, truth)
    return {
        "question_type": attribute.question_type,
        "answer_type": attribute.answer_type,
        "multiple_choice_answer": attribute.values[truth],
        "answers": [
            {"answer": attribute.values[vote], "answer_confidence": "yes", "answer_id": number}
            for number, vote in enumerate(votes, 1)
        ],
    }


def _write_features(path: Path, features: NDArray[np.float32]) -> None:
    boxes = np.array([[100 * place, 0, 100 * place + 100, 100] for place in range(OBJECTS)], "<f4")
    with path.open("w") as file:
        for scene, regions in enumerate(features):
            encoded = [base64.b64encode(array.tobytes()).decode() for array in (boxes, regions)]
            print(scene, 100 * OBJECTS, 100, OBJECTS, *encoded, sep="\t", file=file)
