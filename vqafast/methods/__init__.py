"""A file a method: its heads, loss, read-out and default recipe."""

from vqafast.errors import VqaError
from vqafast.methods.base import Method, Recipe
from vqafast.methods.dcce import DCCE
from vqafast.methods.mscd import MSCD
from vqafast.methods.updn import Plain

__all__ = ["METHODS", "Method", "Recipe", "method_named"]

METHODS: dict[str, type[Method]] = {"updn": Plain, "dcce": DCCE, "mscd": MSCD}


def method_named(name: str) -> type[Method]:
    if name.lower() not in METHODS:
        raise VqaError(f"unknown method {name!r}; choose one of {', '.join(METHODS)}")
    return METHODS[name.lower()]
