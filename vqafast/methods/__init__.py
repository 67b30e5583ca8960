"""A file a method: its heads, loss, read-out and default recipe."""

from importlib import import_module

from vqafast.methods.base import METHODS, Method, Recipe, register_method

__all__ = ["METHODS", "Method", "Recipe", "method_named", "register_method"]

for _name in "updn rubi lmh cfvqa pwvqa gge adavqa ssl rmlvqa dcce mscd".split():  # noqa: SIM905
    import_module(f"{__name__}.{_name}")

method_named = METHODS.named
