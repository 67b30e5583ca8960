"""One image's features, as every reader gives them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_REGIONS = 1000
MOST_IMAGE_BYTES = 16 << 20

Size = tuple[int, int]


class ImageFeatures(NamedTuple):
    name: str
    regions: NDArray[np.floating]
    """[regions, width]."""
    place: str
    """The file and line or row, for messages."""
    boxes: NDArray[Any] | None = None
    """[regions, 4]: x1, y1, x2, y2 in pixels."""
    size: Size | None = None
    """Width and height in pixels."""
    extractor: str | None = None


class Damaged(NamedTuple):
    """An image that cannot be used. It matters if a question needs it and no copy is good."""

    name: str
    fault: str
    """Begins with the file and line or row."""


Found = ImageFeatures | Damaged


def as_regions(values: NDArray[Any], count: int | None = None) -> NDArray[np.floating]:
    """[regions, width] from that, its transpose, a square grid or one vector.

    `count` is the number of boxes, if there are any.
    """
    if values.dtype.kind != "f":
        raise ValueError(f"its features are {values.dtype}, not floats")
    if values.ndim > 2 and len(values) == 1:
        values = values[0]
    match values.shape:
        case (_,):
            return values[None]
        case (rows, columns) if count is None:
            return values.T if _is_transposed(rows, columns) else values
        case (rows, columns) if count in (rows, columns):
            return values if rows == count else values.T
        case (width, rows, columns) if rows == columns != width:
            return values.reshape(width, -1).T
        case (rows, columns, width) if rows == columns != width:
            return values.reshape(-1, width)
    boxes = "" if count is None else f" for its {count} boxes"
    raise ValueError(f"its features have shape {list(values.shape)}, not [regions, width]{boxes}")


def _is_transposed(rows: int, columns: int) -> bool:
    """Networks' widths are round numbers, and more than the regions that they are run on."""
    could_be_width = columns > 128 and columns % 64 == 0 and rows <= MOST_REGIONS
    return rows % 256 == 0 and rows > columns and not could_be_width


def size_of(width: Any, height: Any) -> Size | None:
    if width is None or height is None:
        return None
    if not type(width) is type(height) is int:
        width, height = np.array([width, height], np.float64).reshape(2).tolist()
    return (round(width), round(height)) if 1 <= width < 2**31 and 1 <= height < 2**31 else None


def size_from_boxes(pixels: NDArray[Any], shares: NDArray[Any]) -> Size | None:
    """From the same boxes in pixels and as shares of the picture."""
    far_pixels, far_shares = pixels[:, 2:4].max(0, initial=0), shares[:, 2:4].max(0, initial=0)
    return size_of(*(far_pixels / far_shares)) if far_shares.all() else None
