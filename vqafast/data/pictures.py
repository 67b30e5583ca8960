"""Opens a picture as people see it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vqafast.errors import VqaError

if TYPE_CHECKING:
    from PIL.Image import Image as Picture


def read_picture(path: Path) -> "Picture":
    """Upright and in RGB."""
    try:
        from PIL import Image, ImageOps
    except ImportError as error:
        raise VqaError(f'pictures need the extra: pip install ".[extract]" ({error})') from error

    try:
        with Image.open(path) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith(("I", "F")):
                # Converting 16-bit scans straight to RGB would clip them to white.
                grey = np.asarray(picture, np.float32)
                picture = Image.fromarray(255 * (grey - grey.min()) / (np.ptp(grey) or 1))
            return picture.convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise VqaError(f"{path} cannot be read as a picture: {error}") from error
