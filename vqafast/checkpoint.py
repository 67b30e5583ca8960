"""A trained model in one safetensors file, with its vocabularies, tables and recipe."""

from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
from safetensors import SafetensorError, safe_open

from vqafast.data.vocabulary import Vocabulary
from vqafast.errors import VqaError
from vqafast.files import PathLike, check_format_version, reading
from vqafast.methods import Method, method_named

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
_HEADER_KEY = "vqafast"


class Origin(msgspec.Struct, frozen=True):
    """How a model was trained, beyond its recipe."""

    method: str
    dataset: str
    seed: int
    precision: str


class _Header(msgspec.Struct):
    format_version: int
    origin: Origin
    recipe: dict[str, Any]
    vocabulary: Vocabulary
    feature_width: int


def save_checkpoint(run: Path, model: Method, origin: Origin) -> None:
    recipe = msgspec.to_builtins(model.recipe)
    header = _Header(FORMAT_VERSION, origin, recipe, model.vocabulary, model.feature_width)
    tensors = {key: tensor.cpu().contiguous() for key, tensor in model.state_dict().items()}
    metadata = {_HEADER_KEY: msgspec.json.encode(header).decode()}
    (run / CHECKPOINT).write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(run: PathLike) -> tuple[Method, Origin]:
    """The model of a run folder, on the CPU and in evaluation mode."""
    path = Path(run) / CHECKPOINT
    if not path.is_file():
        raise VqaError(f"{run} is not a run: it has no {CHECKPOINT}")
    with reading(path):
        try:
            with safe_open(path, "pt") as file:
                text = (file.metadata() or {}).get(_HEADER_KEY)
            tensors = safetensors.torch.load_file(path)
        except SafetensorError as error:
            raise VqaError(f"{path} is damaged: {error}") from error
        if text is None:
            raise VqaError(f"{path} was not written by vqafast")
        check_format_version(path, text, FORMAT_VERSION)
        header = msgspec.json.decode(text, type=_Header)
        method = method_named(header.origin.method)
        recipe = msgspec.convert(header.recipe, method.recipe_type)
    model = method(recipe, header.vocabulary, header.feature_width)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise VqaError(f"{path}: its weights do not fit its recipe: {error}") from error
    return model.eval(), header.origin
