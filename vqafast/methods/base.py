"""What the trainer asks of a method, and the settings that every recipe has."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from torch import Tensor

from vqafast.data.batches import Batch, Labels
from vqafast.data.vocabulary import Vocabulary
from vqafast.models import BACKBONES, Encoding
from vqafast.models.architecture import Architecture, Count, NonNegative, Positive
from vqafast.nn.fused_module import FusedModule
from vqafast.registry import Registry

Rule = Literal["adam", "adamw", "adamax"]


class Recipe(Architecture, frozen=True, kw_only=True):
    """The defaults are plain UpDn's."""

    epochs: Count = 30
    batch_size: Count = 512
    group_by_image: bool = False
    """Keeps an image's questions in one batch, which projects it once for all of them."""
    optimizer: Rule = "adamax"
    learning_rate: Positive = 2e-3
    weight_decay: NonNegative = 0.0
    gradient_clip: Positive = 0.25

    def rate_at(self, epoch: int) -> float:
        return self.learning_rate


class Method(FusedModule, ABC):
    """A backbone with a method's heads. Its state dict holds the tables too."""

    recipe_type: ClassVar[type[Recipe]] = Recipe

    def __init__(self, recipe: Recipe, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__()
        self.recipe, self.vocabulary, self.feature_width = recipe, vocabulary, feature_width
        self.backbone = BACKBONES.named(recipe.backbone).build(recipe, vocabulary, feature_width)

    @property
    def table_shape(self) -> tuple[int, int]:
        return len(self.vocabulary.question_types), len(self.vocabulary.answers)

    @property
    def capturable(self) -> bool:
        """Whether its step may be replayed as a CUDA graph."""
        return METHODS.is_capturable(self) and BACKBONES.is_capturable(self.backbone)

    def encode(self, batch: Batch, question_index: Tensor | None = None) -> Encoding:
        """Row b pairs image batch.image_index[b] with question question_index[b], by default b."""
        return self.backbone(
            batch.features,
            batch.tokens,
            image_index=batch.image_index,
            question_index=question_index,
            region_counts=batch.region_counts,
            tree=batch.tree,
        )

    def unclipped_parameters(self) -> list[Tensor]:
        """Those that gradient clipping leaves out."""
        return []

    def fit_tables(self, labels: Labels, question_type: Tensor) -> None:
        """Counts whatever the method needs from the training questions."""

    def start_epoch(self, epoch: int) -> None:
        """Moves the method's schedules on; epochs count from 0."""

    @abstractmethod
    def losses(self, batch: Batch, labels: Labels) -> dict[str, Tensor]:
        """The loss under "total", and any terms to log."""

    def scores(self, batch: Batch) -> Tensor:
        """[B, A], whose argmax is the answer. By default, the backbone's logits."""
        return self.encode(batch).logits

    def effects(self, batch: Batch) -> dict[str, Tensor]:
        """The named [B, A] parts of `scores`, for a method whose read-out has any."""
        return {}


METHODS = Registry[Method]("method", Method)
register_method = METHODS.register
