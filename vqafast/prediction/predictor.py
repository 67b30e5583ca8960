"""A trained model, ready for questions that are in no prepared dataset."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from vqafast.checkpoint import read_checkpoint
from vqafast.console import console
from vqafast.data.batches import Batch
from vqafast.data.dataset import Split
from vqafast.data.features.convert import feature_store
from vqafast.data.features.names import Names
from vqafast.data.features.store import FeatureStore
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader
from vqafast.data.questions import read_questions
from vqafast.data.tables.values import QuestionId
from vqafast.devices import choose_hardware
from vqafast.errors import VqaError, some
from vqafast.evaluation.answers import predict_answers
from vqafast.evaluation.fingerprint import changed_images
from vqafast.files import PathLike, Paths, existing, refuse_to_overwrite, write_json
from vqafast.prediction.answer import Candidate, Prediction

Regions = tuple[NDArray[np.float16], NDArray[np.float32] | None]


class Predictor:
    """`extractor` names the timm model behind the run's features, if the run does not record it."""

    def __init__(
        self,
        run: PathLike,
        *,
        extractor: str | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.run, self.hardware = run, choose_hardware(device, precision)
        checkpoint = read_checkpoint(run)
        self.model = checkpoint.model().to(self.hardware.device)
        self._checksums = checkpoint.origin.feature_checksums
        self.extractor = checkpoint.origin.extractor or extractor
        if extractor not in (None, self.extractor):
            raise VqaError(f"{run} was trained on {self.extractor}'s features, not {extractor}'s")
        if checkpoint.progress is not None:
            done = len(checkpoint.progress.epochs)
            console.print(f"{run} is unfinished: these are its weights after epoch {done}")

    def answer_file(
        self, questions: Paths, features: Paths, out: PathLike | None = None, **tables: Any
    ) -> dict[QuestionId, str]:
        """Answers each question, and writes the test server's results file to `out`.

        The files, and `columns` and `where`, are as for `prepare`; the questions need no answers.
        """
        if out is not None:
            refuse_to_overwrite(Path(out))
        paths = existing(features)
        examples = read_questions(existing(questions), **tables)
        texts = [example.question.text for example in examples]
        vocabulary = self.model.vocabulary
        types = vocabulary.type_ids(texts, (one.annotation.question_type for one in examples))
        no_votes = np.zeros((len(texts), 1), np.uint8)
        needed = [example.question.images for example in examples]
        # A test set's features run to gigabytes, more than a temporary folder often holds.
        with self._store(paths, needed, None if out is None else Path(out).parent) as store:
            split = Split(
                store.positions(needed),
                vocabulary.encode(texts),
                types,
                no_votes.astype(np.int32),
                no_votes,
                no_votes[:, 0],
            )
            loader = BatchLoader(
                FeatureSupply(store, self.hardware.device), split, self.model.backbone.plan
            )
            given = predict_answers(self.model, loader, self.hardware)
        answers = {one.question_id: answer for one, answer in zip(examples, given, strict=True)}
        if out is not None:
            write_json(Path(out), [{"question_id": k, "answer": a} for k, a in answers.items()])
        return answers

    def ask(
        self, picture: PathLike, question: str, *, features: Paths | None = None, top: int = 5
    ) -> Prediction:
        """The `top` answers. The picture's features are extracted, or found by its name."""
        vocabulary, device = self.model.vocabulary, self.hardware.device
        words = vocabulary.tokenize(question)
        if not words:
            raise VqaError("the question has no words")
        if top < 1:
            raise VqaError(f"--top must be 1 or more, not {top}")
        path = Path(picture)
        regions, boxes = self._extracted(path) if features is None else self._found(path, features)
        tokens, types = vocabulary.encode([question]), vocabulary.type_ids([question], [None])
        batch = Batch(
            features=torch.tensor(regions[None], device=device).to(self.hardware.dtype),
            region_counts=None,
            image_index=torch.zeros(1, dtype=torch.int64, device=device),
            tokens=torch.tensor(tokens, device=device).long(),
            question_type=torch.tensor(types, device=device).long(),
        )
        with torch.no_grad(), self.hardware.autocast():
            scores, effects = self.model.scores(batch)[0].cpu(), self.model.effects(batch)
            attention = self.model.encode(batch).attention[0].float()
        if not scores.max().isfinite():
            raise VqaError(f"the answer scores of {self.run} are not finite")
        candidates = [
            Candidate(
                vocabulary.answers[at],
                scores[at].item(),
                {name: effect[0, at].item() for name, effect in effects.items()},
            )
            for at in scores.argsort(descending=True, stable=True)[:top].tolist()
        ]
        read, known = words[: vocabulary.length], set(vocabulary.words)
        return Prediction(
            path,
            vocabulary.question_types[types[0]],
            candidates,
            list(dict.fromkeys(word for word in read if word not in known)),
            words[len(read) :],
            (attention / attention.sum()).cpu().numpy(),
            boxes,
        )

    def _extracted(self, picture: Path) -> Regions:
        if self.extractor is None:
            raise VqaError(
                f"{self.run} does not record that `vqafast extract` made its features, and other "
                "kinds would give nonsense. Give --features with a feature file or a prepared "
                f"dataset that has {picture.name}, or name the run's timm model with --extractor"
            )
        from vqafast.data.extract import grid_boxes, picture_features

        regions = picture_features(picture, model=self.extractor, device=str(self.hardware.device))
        self._check_width(regions.shape[1], self.extractor)
        return regions, grid_boxes(1, 1)

    def _found(self, picture: Path, features: Paths) -> Regions:
        needed = [(picture.as_posix(),)]
        with self._store(existing(features), needed, None) as store:
            (position,) = store.positions(needed)
            boxes, size = store.boxes(position), store.image_size(position)
            shares = None if boxes is None or size is None else boxes / np.tile(size, 2)
            return np.array(store.values[store.rows_of(position)]), shares

    @contextmanager
    def _store(
        self, paths: list[Path], needed: Sequence[Names], scratch: Path | None
    ) -> Iterator[FeatureStore]:
        if scratch is not None:
            scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".features.", scratch) as folder:
            store = feature_store(paths, Path(folder), needed=needed)
            self._check_width(store.width, paths[0])
            if store.extractor != self.extractor:
                trained, given = (
                    f"{name}'s features" if name else "features from elsewhere"
                    for name in (self.extractor, store.extractor)
                )
                advice = "" if self.extractor else f"; if not, give --extractor {store.extractor}"
                raise VqaError(
                    f"{paths[0]} has {given}, but {self.run} was trained on {trained}{advice}"
                )
            if changed := changed_images(store, self._checksums):
                console.print(
                    f"warning: {self.run} was trained on other features for the images "
                    f"{some(changed)}. If they are the same pictures, its answers are unsound"
                )
            yield store

    def _check_width(self, width: int, source: object) -> None:
        if width != self.model.feature_width:
            raise VqaError(
                f"the features of {source} are {width} wide, but {self.run} was trained on "
                f"{self.model.feature_width}"
            )
