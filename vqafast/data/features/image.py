"""One image's features, and the key under which questions find them."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_REGIONS = 128
PICTURE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_COCO_ID = re.compile(r"(?:(?:.*/)?coco_[a-z]+[0-9]{4}_)?0*([0-9]+)")


class ImageFeatures(NamedTuple):
    name: str
    regions: NDArray[np.floating]
    """[regions, width]."""
    place: str
    """The file and line or row, for messages."""


def image_key(name: str) -> str:
    """The same for `Cat.JPG` and `cat`, and for `COCO_val2014_000000000042.jpg` and `42`."""
    key = name.strip().replace("\\", "/").removeprefix("./").lower()
    if key.endswith(PICTURE_SUFFIXES):
        key = key.rpartition(".")[0]
    coco = _COCO_ID.fullmatch(key)
    return coco[1] if coco else key
