"""Reads the layouts with a file an image: .pth, .npz, .npy and .bin."""

import io
import pickle
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from vqafast.data.features.image import (
    MOST_IMAGE_BYTES,
    Damaged,
    Found,
    ImageFeatures,
    as_regions,
    size_from_boxes,
    size_of,
)
from vqafast.data.pickles import STAND_INS, unpickle, with_arrays
from vqafast.errors import VqaError, some
from vqafast.files import Member

INFO_SUFFIX = "_info.npy"
_NPY, _ZIP, _OLD_TORCH = b"\x93NUMPY", b"PK\x03\x04", b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"
_SUFFIXES = (".bin", ".npy", ".npz", ".pt", ".pth")
_BIN_SHAPE = 36, 2048
_FEATURES = (
    *("pooled_feat", "image_feature", "image_features", "image_feat", "features", "feature"),
    *("feats", "feat", "x", "arr_0"),
)
_BOXES = "rois", "bbox", "boxes", "bboxes", "image_bb", "image_bboxes"
_COUNTS = "num_boxes", "num_bbox"
_WIDTHS = "image_w", "image_width", "img_w", "width"
_HEIGHTS = "image_h", "image_height", "img_h", "height"
_KEYS = frozenset((*_FEATURES, *_BOXES, *_COUNTS, *_WIDTHS, *_HEIGHTS, "norm_rois"))


def is_image_file(label: str) -> bool:
    """By its suffix, so that a file cut to nothing is still reported."""
    return label.lower().endswith(_SUFFIXES)


def read_image_file(file: Member, info: Member | None) -> Iterator[Found]:
    """`info` is the side file in which mmf keeps the boxes."""
    name = str(PurePosixPath(file.label).with_suffix(""))
    try:
        fields = (_fields(info) if info else {}) | _fields(file)
        found: Found = _image(name, fields, file.name)
    except VqaError as error:
        found = Damaged(name, str(error))
    except Exception as error:  # NumPy and torch raise a dozen kinds for a damaged file.
        cause = str(error).partition("\n")[0][:200] or "it ends early"
        found = Damaged(name, f"{file.name} cannot be used: {cause}")
    yield found


def _fields(file: Member) -> dict[str, Any]:
    content = file.read(MOST_IMAGE_BYTES)
    if file.label.lower().endswith(".bin") and not content.startswith((_NPY, _ZIP, _OLD_TORCH)):
        loaded = _load_bin(content)
    elif content.startswith(_NPY):
        loaded = _load_npy(content, file.name)
    elif content.startswith(_ZIP):
        loaded = _load_archive(content)
    elif content.startswith(_OLD_TORCH):
        loaded = _load_torch(content)
    else:
        raise ValueError("it is neither a NumPy nor a torch file")
    return dict(loaded) if isinstance(loaded, dict) else {"features": loaded}


def _load_bin(content: bytes) -> Any:
    """Without a header, a truncated file could not be told from one with fewer regions."""
    expected = 4 * _BIN_SHAPE[0] * _BIN_SHAPE[1]
    if len(content) != expected:
        raise ValueError(f"it has {len(content):,} bytes, and 36 x 2048 floats take {expected:,}")
    return np.frombuffer(content, "<f4").reshape(_BIN_SHAPE)


def _load_npy(content: bytes, name: str) -> Any:
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) == (1, 0):
        dtype = np.lib.format.read_array_header_1_0(stream)[2]
        if dtype.hasobject:
            (saved,) = unpickle(stream.read(), name)
            return saved
    return np.load(io.BytesIO(content), allow_pickle=False)


def _load_archive(content: bytes) -> Any:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_IMAGE_BYTES:
            raise ValueError(f"it unpacks to more than {MOST_IMAGE_BYTES >> 20} MB")
        is_torch = any(name.endswith("data.pkl") for name in archive.namelist())
    if is_torch:
        return _load_torch(content)
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return {key: arrays[key] if key in _KEYS else None for key in arrays}


def _load_torch(content: bytes) -> Any:
    import torch

    allowed: list[Any] = [(stand_in, name) for name, stand_in in STAND_INS.items()]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
            saved = torch.load(io.BytesIO(content), "cpu", weights_only=True, encoding="latin1")
    except pickle.UnpicklingError as error:
        # torch's own message advises turning the protection off.
        raise ValueError("it is damaged, or holds more than tensors and plain values") from error

    def plain(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        # A view that repeats one number can be any size.
        if value.numel() > MOST_IMAGE_BYTES:
            raise ValueError(f"it holds a tensor of shape {list(value.shape)}")
        return (value.float() if value.is_floating_point() else value).detach().numpy()

    saved = with_arrays(saved)
    return {key: plain(one) for key, one in saved.items()} if type(saved) is dict else plain(saved)


def _image(name: str, fields: Mapping[str, Any], place: str) -> ImageFeatures:
    def first(keys: tuple[str, ...]) -> Any:
        return next((fields[key] for key in keys if fields.get(key) is not None), None)

    values, boxes, count = first(_FEATURES), first(_BOXES), first(_COUNTS)
    if not isinstance(values, np.ndarray):
        raise ValueError(
            f"it has no array under {some(_FEATURES, 5)}, only {some(list(fields), 8)}"
        )
    if values.shape[:1] == values.shape[1:] and fields.get("x") is values:
        raise ValueError('"x" is square, so its regions could be its rows or its columns')
    size = size_of(first(_WIDTHS), first(_HEIGHTS))
    if not isinstance(boxes, np.ndarray) or boxes.shape[1:] != (4,):
        return ImageFeatures(name, as_regions(values)[: _number(count)], place, None, size)
    boxes = boxes.astype(np.float32)
    if "norm_rois" in fields:
        size = size or size_from_boxes(boxes, fields["norm_rois"])
    used = slice(_number(count))
    return ImageFeatures(name, as_regions(values, len(boxes))[used], place, boxes[used], size)


def _number(count: Any) -> int | None:
    """How many regions are real, where a file pads them."""
    return None if count is None else max(0, int(np.asarray(count).item()))
