"""Resolves a method's recipe: its defaults, then a TOML file, then single settings."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from vqafast.data.dataset import Dataset
from vqafast.errors import VqaError
from vqafast.files import PathLike, reading
from vqafast.methods import Recipe


def resolve_recipe(
    recipe_type: type[Recipe], data: Dataset, config: PathLike | None, settings: Mapping[str, Any]
) -> Recipe:
    chosen: dict[str, Any] = {}
    vectors = data.word_vectors
    if vectors is not None:
        chosen["embedding_width"] = vectors.shape[1]
    if config is not None:
        chosen |= _read_toml(Path(config))
        _checked(recipe_type, chosen, str(config))
    recipe = _checked(recipe_type, chosen | dict(settings), "settings")
    if vectors is not None and recipe.embedding_width != vectors.shape[1]:
        raise VqaError(
            f"embedding_width is {recipe.embedding_width}, but the word vectors of {data.folder} "
            f"are {vectors.shape[1]} wide"
        )
    return recipe


def _read_toml(path: Path) -> dict[str, Any]:
    with reading(path):
        try:
            return tomllib.loads(path.read_text("utf-8-sig"))
        except tomllib.TOMLDecodeError as error:
            raise VqaError(f"{path}: {error}") from error


def _checked(recipe_type: type[Recipe], values: dict[str, Any], source: str) -> Recipe:
    known = recipe_type.__struct_fields__
    if unknown := [key for key in values if key not in known]:
        near = get_close_matches(unknown[0].lower(), known, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"this method has {', '.join(known)}"
        raise VqaError(f"{source}: unknown key {unknown[0]!r}; {hint}")
    with reading(source):
        return msgspec.convert(values, recipe_type)
