"""Reads pickles of plain values and NumPy arrays without running code from them."""

import collections
import io
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from vqafast.errors import VqaError


def is_pickle(name: str, content: bytes) -> bool:
    """The oldest protocols have no signature, and go by their file's name."""
    return content.startswith(pickle.PROTO) or name.lower().endswith((".pkl", ".pickle"))


def unpickle(content: bytes, name: str) -> Any:
    with _unpickling(name):
        return with_arrays(_Unpickler(io.BytesIO(content), encoding="latin1").load())


def unpickle_items(stream: IO[bytes], name: str, positions: Iterable[int]) -> list[Any]:
    """Some items of a pickled array of objects. The rest are never built, to save memory."""
    with _unpickling(name):
        items = _Unpickler(stream, encoding="latin1").load().state[-1]
        return with_arrays([items[position] for position in positions])


@contextmanager
def _unpickling(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The pickle module documents no closed set of them.
        raise VqaError(f"{name} cannot be read as a pickle: {error or 'it ends early'}") from error


# NumPy's own constructors trust a pickle's account of a dtype, so these stand in for them.
class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(self, *_: object) -> None:
        self.state: tuple[Any, ...] = ()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.state = state[-4:]


def _flat_array(dtype: _Dtype, content: bytes | str) -> Any:
    kind = np.dtype(dtype.code).newbyteorder(dtype.byte_order)  # type: ignore[arg-type]
    if kind.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it holds an array of {kind}")
    return np.frombuffer(_latin1(content) if isinstance(content, str) else content, kind)


def _scalar(dtype: _Dtype, content: bytes | str) -> Any:
    return _flat_array(dtype, content).item()


def _from_buffer(content: bytes, dtype: _Dtype, shape: tuple[int, ...], order: str) -> _Array:
    array = _Array()
    array.state = shape, dtype, order == "F", content
    return array


def _latin1(text: str = "", _: str = "latin1") -> bytes:
    return text.encode("latin1")


STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in {
            "multiarray._reconstruct": _Array,
            "multiarray.scalar": _scalar,
            "numeric._frombuffer": _from_buffer,
        }.items()
    },
}
_ALLOWED: dict[str, Any] = STAND_INS | {
    "_codecs.encode": _latin1,
    "collections.Counter": dict,
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": lambda *_: {},
    **{
        f"{module}.{name}": kind
        for module in ("builtins", "__builtin__")
        for name, kind in {
            **{kind.__name__: kind for kind in (dict, float, frozenset, int, list, set)},
            "bytes": _latin1,
            "long": int,
        }.items()
    },
}


# The C unpickler would allocate gigabytes for one damaged memo index.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(
                f"it asks to run {module}.{name}, and only plain values and arrays are loaded"
            )
        return _ALLOWED[f"{module}.{name}"]


def with_arrays(loaded: Any) -> Any:
    """What was unpickled with `STAND_INS`, with its arrays built. Those of objects become lists."""
    built: dict[int, Any] = {}

    def build(value: Any) -> Any:
        if not isinstance(value, dict | list | tuple | _Array):
            return value
        if id(value) not in built:
            if isinstance(value, dict):
                built[id(value)] = {key: build(item) for key, item in value.items()}
            elif isinstance(value, _Array):
                shape, dtype, is_fortran, content = value.state
                built[id(value)] = (
                    build(content)
                    if isinstance(content, list)
                    else _flat_array(dtype, content).reshape(shape, order="CF"[is_fortran])
                )
            else:
                built[id(value)] = type(value)(map(build, value))
        return built[id(value)]

    return build(loaded)
