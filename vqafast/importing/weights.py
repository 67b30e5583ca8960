"""Reads the weights of hengyuan-hu/bottom-up-attention-vqa, and of its forks LMH and RMLVQA."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vqafast.errors import VqaError, some
from vqafast.files import reading

# LMH's ensemble acts only on the loss.
_TRAINING_ONLY = "bias_lin.", "debias_loss_fn."


class Weights(NamedTuple):
    method: str
    tensors: dict[str, Tensor]
    """Under our model's keys."""


def read_weights(path: Path) -> Weights:
    saved = _load(path)
    tensors = {}
    for key, tensor in _state_dict(path, saved.get("model_state", saved)).items():
        if not key.startswith(_TRAINING_ONLY):
            # RMLVQA calls the classifier `weight`, and early versions of torch had no scalars.
            name = f"classifier{key.removeprefix('weight')}" if key.startswith("weight.") else key
            tensors[f"backbone.{name}"] = tensor.squeeze() if key.endswith("_g") else tensor
    if "margin_model_state" not in saved:
        return Weights("updn", tensors)
    head = _state_dict(path, saved["margin_model_state"])
    return Weights("rmlvqa", tensors | {f"spherical_head.{key}": head[key] for key in head})


def _load(path: Path) -> dict[Any, Any]:
    with reading(path), path.open("rb") as file:
        try:
            saved = torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise VqaError(
                f"{path} is not a checkpoint of tensors and plain values alone, and loading "
                "anything else could run code; save the model's state_dict() instead"
            ) from error
        except Exception as error:  # A damaged file can fail anywhere in torch's reader.
            raise VqaError(f"{path} is damaged, or not a torch checkpoint: {error!r}") from error
    if not isinstance(saved, dict):
        raise VqaError(f"{path} holds a {type(saved).__name__}, not a state dict")
    return saved


def _state_dict(path: Path, state: object) -> dict[str, Tensor]:
    """Without DataParallel's prefix."""
    if not isinstance(state, dict):
        raise VqaError(f"{path} has a {type(state).__name__} where a state dict belongs")
    if others := [key for key, value in state.items() if not isinstance(value, Tensor)]:
        raise VqaError(f"{path} is not an UpDn or RMLVQA checkpoint: it has {some(others)}")
    return {str(key).removeprefix("module."): tensor for key, tensor in state.items()}
