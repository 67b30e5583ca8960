"""Classes known by name, so that a recipe or a checkpoint stores the name alone."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from vqafast.errors import VqaError

Registered = TypeVar("Registered")
Class = TypeVar("Class", bound=type[Any])


class Registry(dict[str, type[Registered]]):
    def __init__(self, kind: str, base: type[Any]) -> None:
        super().__init__()
        self._kind, self._base = kind, base
        self._capturable: set[type[Any]] = set()

    def register(self, name: str, *, capturable: bool = False) -> Callable[[Class], Class]:
        """A class decorator.

        capturable=True promises that a training step has fixed shapes, reads nothing back from the
        GPU, and keeps all that changes from step to step in tensors on it. Only then is it replayed
        as a CUDA graph, which runs none of its Python. A subclass does not inherit the promise.
        """
        if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise VqaError(
                f"a {self._kind}'s name is lower-case letters, digits, - and _, not {name!r}"
            )

        def add(given: Class) -> Class:
            if not issubclass(given, self._base):
                raise VqaError(f"the {self._kind} {name!r} must subclass {self._base.__name__}")
            # Running a file or a notebook's cell again defines its class anew.
            if _origin(taken := self.get(name, given)) != _origin(given):
                raise VqaError(f"the {self._kind} name {name!r} is taken by {_origin(taken)}")
            self[name] = given
            if capturable:
                self._capturable.add(given)
            return given

        return add

    def named(self, name: str) -> type[Registered]:
        if name.lower() not in self:
            raise VqaError(
                f"unknown {self._kind} {name!r}; choose one of {', '.join(self)}, or load the file "
                "that registers it with --plugin FILE.py (in Python, import it)"
            )
        return self[name.lower()]

    def is_capturable(self, instance: Registered) -> bool:
        return type(instance) in self._capturable


def _origin(given: type[Any]) -> str:
    return f"{given.__module__}.{given.__qualname__}"
