"""What the trainer asks of a method, and the settings that every recipe has."""

from abc import ABC, abstractmethod
from functools import cache
from inspect import get_annotations
from typing import Any, ClassVar, Literal

import msgspec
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
        backbone = BACKBONES.named(recipe.backbone)
        if not set(backbone.architecture_type.__struct_fields__) <= set(recipe.__struct_fields__):
            raise TypeError(f"make the recipe with recipe_type_on({recipe.backbone!r})")
        self.backbone = backbone.build(recipe, vocabulary, feature_width)

    @classmethod
    def recipe_type_on(cls, backbone: object = None) -> type[Recipe]:
        """With the backbone's own settings, and its defaults where the method declares none."""
        name = str(backbone or cls.recipe_type().backbone).lower()
        return _combined(cls.recipe_type, name, BACKBONES.named(name).architecture_type)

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


@cache
def _combined(recipe: type[Recipe], backbone: str, architecture: type[Architecture]) -> Any:
    def declared(given: type[Architecture]) -> set[str]:
        subclasses = given.__mro__[: given.__mro__.index(Architecture)]
        return {name for subclass in subclasses for name in get_annotations(subclass)}

    added = declared(architecture) - declared(recipe)
    fields: list[Any] = [
        (
            field.name,
            field.type,
            field.default_factory() if callable(field.default_factory) else field.default,
        )
        for field in msgspec.structs.fields(architecture)
        if field.name in added
    ]
    if backbone != recipe().backbone:
        fields.append(("backbone", str, backbone))
    return (
        msgspec.defstruct(recipe.__name__, fields, bases=(recipe,), kw_only=True)
        if fields
        else recipe
    )


METHODS = Registry[Method]("method", Method)
register_method = METHODS.register
