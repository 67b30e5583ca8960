"""A model in one safetensors file, with its vocabularies, tables and recipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from vqafast.data.vocabulary import Vocabulary
from vqafast.errors import VqaError
from vqafast.files import PathLike, check_format_version, reading, staged
from vqafast.methods import Method, Recipe, method_named
from vqafast.ops.optimizer.interface import State

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
_HEADER_KEY = "vqafast"
# A state dict's keys are attribute names, so none has a slash.
_OPTIMIZER = "optimizer/"


class Origin(msgspec.Struct, frozen=True):
    """How a model was trained, beyond its recipe."""

    method: str
    dataset: str
    """Empty for an imported model."""
    seed: int
    precision: str
    validation: float = 0.0
    """The share of the training split that was held out."""
    test_each_epoch: bool = False
    fingerprint: str = ""
    feature_checksums: dict[str, int] = {}
    extractor: str | None = None
    """The model with which `extract` made the features, if it did."""

    @property
    def imported(self) -> bool:
        return not self.dataset

    def config(self, recipe: Recipe) -> dict[str, Any]:
        """As config.json."""
        config = msgspec.to_builtins(self) | {"recipe": recipe}
        del config["feature_checksums"]
        return msgspec.json.decode(msgspec.json.encode(config))


class Progress(NamedTuple):
    """What an unfinished run needs, beside its weights, to go on."""

    epochs: list[dict[str, Any]]
    """The log so far."""
    optimizer: State


class _Header(msgspec.Struct, omit_defaults=True):
    format_version: int
    origin: Origin
    recipe: dict[str, Any]
    vocabulary: Vocabulary
    feature_width: int
    epochs: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Checkpoint:
    """The file's contents, on the CPU and apart from any model."""

    path: Path
    header: _Header
    tensors: dict[str, Tensor]

    @property
    def origin(self) -> Origin:
        return self.header.origin

    @property
    def progress(self) -> Progress | None:
        """None once training has ended."""
        if self.header.epochs is None:
            return None
        steps, scale = (self.tensors[_OPTIMIZER + name] for name in ("steps", "loss_scale"))
        moments = [self.tensors[f"{_OPTIMIZER}moments/{at}"] for at in range(len(steps))]
        return Progress(self.header.epochs, State(moments, steps, scale))

    def model(self) -> Method:
        method = method_named(self.origin.method)
        recipe_type = method.recipe_type_on(self.header.recipe.get("backbone"))
        with reading(self.path):
            recipe = msgspec.convert(self.header.recipe, recipe_type)
        model = method(recipe, self.header.vocabulary, self.header.feature_width)
        self.load_into(model)
        return model.eval()

    def load_into(self, model: Method) -> None:
        try:
            model.load_state_dict({k: x for k, x in self.tensors.items() if _OPTIMIZER not in k})
        except RuntimeError as error:
            raise VqaError(f"{self.path}: its weights do not fit its recipe: {error}") from error

    def write(self) -> None:
        metadata = {_HEADER_KEY: msgspec.json.encode(self.header).decode()}
        with staged(self.path) as draft:
            draft.write_bytes(safetensors.torch.save(self.tensors, metadata))


def take_checkpoint(
    run: Path, model: Method, origin: Origin, progress: Progress | None = None
) -> Checkpoint:
    """A copy, which can be written while training goes on."""
    recipe = msgspec.to_builtins(model.recipe)
    header = _Header(FORMAT_VERSION, origin, recipe, model.vocabulary, model.feature_width)
    tensors = dict(model.state_dict())
    if progress is not None:
        header.epochs, (moments, steps, scale) = list(progress.epochs), progress.optimizer
        tensors |= {f"{_OPTIMIZER}moments/{at}": pair for at, pair in enumerate(moments)}
        tensors |= {_OPTIMIZER + "steps": steps, _OPTIMIZER + "loss_scale": scale}
    copies = {key: x.detach().to("cpu", copy=True).contiguous() for key, x in tensors.items()}
    return Checkpoint(run / CHECKPOINT, header, copies)


def read_checkpoint(run: PathLike) -> Checkpoint:
    path = Path(run) / CHECKPOINT
    if not path.is_file():
        raise VqaError(f"{run} is not a run: it has no {CHECKPOINT}")
    with reading(path):
        try:
            with safe_open(path, "pt") as file:
                text, keys = (file.metadata() or {}).get(_HEADER_KEY), file.keys()
                tensors = {key: file.get_tensor(key) for key in keys}
        except SafetensorError as error:
            raise VqaError(f"{path} is damaged: {error}") from error
        if text is None:
            raise VqaError(f"{path} was not written by vqafast")
        check_format_version(path, text, FORMAT_VERSION)
        return Checkpoint(path, msgspec.json.decode(text, type=_Header), tensors)


def save_checkpoint(run: Path, model: Method, origin: Origin) -> None:
    take_checkpoint(run, model, origin).write()


def load_checkpoint(run: PathLike) -> tuple[Method, Origin]:
    """The model of a run folder, on the CPU and in evaluation mode."""
    checkpoint = read_checkpoint(run)
    return checkpoint.model(), checkpoint.origin
