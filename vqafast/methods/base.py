"""What the trainer asks of a method, and the settings that every recipe has."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar, Literal

import msgspec
from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.models.updn import Encoding, UpDn
from vqafast.nn.fused_module import FusedModule

Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Recipe(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are plain UpDn's."""

    epochs: Count = 30
    batch_size: Count = 512
    group_by_image: bool = False
    """Keeps an image's questions in one batch, which projects it once for all of them."""
    optimizer: Literal["adam", "adamw", "adamax"] = "adamax"
    learning_rate: Positive = 2e-3
    weight_decay: NonNegative = 0.0
    gradient_clip: Positive = 0.25
    embedding_width: Count = 300
    hidden: Count = 1024
    attention_dropout: Probability = 0.2
    classifier_dropout: Probability = 0.5

    def rate_at(self, epoch: int) -> float:
        return self.learning_rate


class Method(FusedModule, ABC):
    """A backbone with a method's heads. Its state dict holds the tables too."""

    recipe_type: ClassVar[type[Recipe]] = Recipe

    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__()
        self.recipe, self.vocabulary, self.feature_width = recipe, vocabulary, feature_width
        self.backbone = UpDn(
            len(vocabulary.words),
            len(vocabulary.answers),
            feature_width,
            embedding_width=recipe.embedding_width,
            hidden=recipe.hidden,
            attention_dropout=recipe.attention_dropout,
            classifier_dropout=recipe.classifier_dropout,
        )

    @property
    def table_shape(self) -> tuple[int, int]:
        return len(self.vocabulary.question_types), len(self.vocabulary.answers)

    def encode(self, batch: Batch) -> Encoding:
        return self.backbone(
            batch.features,
            batch.tokens,
            image_index=batch.image_index,
            region_counts=batch.region_counts,
            tree=batch.tree,
        )

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        """Counts whatever the method needs from the training questions."""

    def start_epoch(self, epoch: int) -> None:
        """Moves the method's schedules on; epochs count from 0."""

    @abstractmethod
    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """The loss under "total", and any terms to log."""

    @abstractmethod
    def scores(self, batch: Batch) -> Tensor:
        """[B, A], whose argmax is the answer."""
