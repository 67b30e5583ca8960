"""Draws a model's attention on its picture."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqafast.data.pictures import read_picture
from vqafast.errors import VqaError
from vqafast.files import refuse_to_overwrite, staged

_LONGER_SIDE = 768
_LEAST_LIGHT = 0.4
_OUTLINED = 3
_COLOUR = "#ffc400"


def draw_attention(
    picture: Path, boxes: NDArray[np.float32], attention: NDArray[np.float32], out: Path
) -> None:
    """A pixel's light grows with the attention of the regions over it. The top ones are framed."""
    refuse_to_overwrite(out)
    original = read_picture(picture)
    from PIL import Image, ImageDraw  # `read_picture` has said what to install, if it is missing.

    if (kind := Image.registered_extensions().get(out.suffix.lower())) not in ("PNG", "JPEG"):
        raise VqaError(f"{out}: the attention is drawn to a .png or .jpg file")
    width, height = (
        max(1, round(side * _LONGER_SIDE / max(original.size))) for side in original.size
    )
    corners = (boxes.clip(0, 1) * [width, height, width, height]).round().astype(int).tolist()
    heat = np.zeros((height, width, 1))
    for (left, top, right, bottom), weight in zip(corners, attention, strict=True):
        heat[top:bottom, left:right] += weight
    light = _LEAST_LIGHT + (1 - _LEAST_LIGHT) * heat / (heat.max() or 1)
    pixels = np.asarray(original.resize((width, height))) * light
    lit = Image.fromarray(pixels.round().astype(np.uint8))
    pen = ImageDraw.Draw(lit)
    for region in np.argsort(-attention, kind="stable")[:_OUTLINED]:
        left, top, right, bottom = corners[region]
        if left < right and top < bottom and attention[region] >= 0.005:
            pen.rectangle((left, top, right - 1, bottom - 1), outline=_COLOUR, width=3)
            label = f"{attention[region]:.0%}"
            pen.text(
                (left + 7, top + 4), label, _COLOUR, font_size=20, stroke_width=2, stroke_fill=0
            )
    with staged(out) as draft:
        lit.save(draft, kind)
