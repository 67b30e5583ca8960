"""Resolves a recipe: the method's and backbone's defaults, then a TOML file, then settings."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec

from vqafast.data.dataset import Dataset
from vqafast.errors import VqaError
from vqafast.files import PathLike, reading
from vqafast.methods import Method, Recipe
from vqafast.models import BACKBONES


def resolve_recipe(
    method: type[Method], data: Dataset, config: PathLike | None, settings: Mapping[str, Any]
) -> Recipe:
    from_file = {} if config is None else _read_toml(Path(config))
    given = {key: str(x) if isinstance(x, Path) else x for key, x in settings.items()}
    recipe_type = method.recipe_type_on((from_file | given).get("backbone"))
    backbone = recipe_type().backbone
    vectors = data.word_vectors if BACKBONES.named(backbone).tokenizer == "glove" else None
    chosen = ({} if vectors is None else {"embedding_width": vectors.shape[1]}) | from_file
    _checked(recipe_type, chosen, str(config))
    recipe = _checked(recipe_type, chosen | given | {"backbone": backbone}, "settings")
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
        for name, backbone in BACKBONES.items():
            if unknown[0] in backbone.architecture_type.__struct_fields__:
                hint = f"it needs --backbone {name}"
        raise VqaError(f"{source}: unknown key {unknown[0]!r}; {hint}")
    with reading(source):
        return msgspec.convert(values, recipe_type)
