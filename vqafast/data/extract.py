"""Turns a folder of pictures into 36 x 2048 features: the 6 x 6 grid of a ResNet-50."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from vqafast.console import track
from vqafast.data.features.hdf5 import add_geometry, write_hdf5
from vqafast.data.features.image import Size
from vqafast.data.features.names import PICTURE_SUFFIXES, image_key
from vqafast.data.pictures import read_picture
from vqafast.devices import choose_device
from vqafast.errors import VqaError
from vqafast.files import PathLike, files_under, refuse_to_overwrite, staged

try:
    import timm
    from PIL import Image
except ImportError as error:
    raise VqaError(f'extract needs its extra: pip install ".[extract]" ({error})') from error

DEFAULT_MODEL = "resnet50.a1_in1k"
GRID = 6
# A ResNet's last cells are 32 pixels apart.
SIDE = 32 * GRID
_BATCH = 32


def extract(
    images: PathLike, out: PathLike, *, model: str = DEFAULT_MODEL, device: str = "auto"
) -> int:
    """Writes the features of every picture under `images` to the HDF5 `out`; returns how many.

    `model` names a timm convolutional network, whose weights are downloaded on first use.
    """
    folder = Path(images)
    names = _picture_names(folder)
    refuse_to_overwrite(Path(out))
    place = choose_device(device)
    network = _network(model, place)
    with staged(Path(out)) as draft:
        sizes: list[Size] = []
        grids = _grids(network, [folder / name for name in names], place, sizes)
        write_hdf5(draft, names, grids, model)
        add_geometry(draft, sizes, np.stack([grid_boxes(*size) for size in sizes]))
    return len(names)


def picture_features(
    picture: PathLike, *, model: str = DEFAULT_MODEL, device: str = "auto"
) -> NDArray[np.float16]:
    """[36, width]: what `extract` stores for one picture, its grid's cells row by row."""
    place = choose_device(device)
    (grids,) = _grids(_kept_network(model, place), [Path(picture)], place, [])
    return grids[0]


def grid_boxes(width: int, height: int) -> NDArray[np.float32]:
    """[36, 4]: x1, y1, x2, y2 of the grid's cells."""
    y, x = np.divmod(np.arange(GRID * GRID), GRID)
    return (np.stack([x, y, x + 1, y + 1], 1) / GRID * ([width, height] * 2)).astype(np.float32)


def _network(model: str, device: torch.device) -> nn.Module:
    try:
        return timm.create_model(model, pretrained=True, num_classes=0).eval().to(device)
    except Exception as error:  # timm, the hub client and its HTTP library each raise their own.
        raise VqaError(f"cannot load the timm model {model}: {error}") from error


_kept_network = lru_cache(1)(_network)


def _picture_names(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise VqaError(f"{folder} is not a folder")
    by_key: dict[str, str] = {}
    for path in files_under(folder):
        if path.suffix.lower() in PICTURE_SUFFIXES:
            name = path.relative_to(folder).as_posix()
            if (other := by_key.setdefault(image_key(name), name)) != name:
                raise VqaError(
                    f"{folder}: questions could not tell {other} from {name}; rename one"
                )
    if not by_key:
        raise VqaError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)})")
    return list(by_key.values())


def _grids(
    network: nn.Module, paths: list[Path], device: torch.device, sizes: list[Size]
) -> Iterator[NDArray[np.float16]]:
    """Batches of features. Each picture's size is added to `sizes` as it is read."""
    config = timm.data.resolve_model_data_config(network)
    mean, spread = (torch.tensor(config[key], device=device) for key in ("mean", "std"))
    for start in track(range(0, len(paths), _BATCH), "Extracting"):
        pictures = [_pixels(path) for path in paths[start : start + _BATCH]]
        sizes += [size for _, size in pictures]
        pixels = torch.stack([squeezed for squeezed, _ in pictures]).to(device)
        with torch.inference_mode():
            maps = network.forward_features(((pixels - mean) / spread).permute(0, 3, 1, 2))  # type: ignore[operator]
        yield F.adaptive_avg_pool2d(maps, GRID).flatten(2).mT.half().cpu().numpy()


def _pixels(path: Path) -> tuple[Tensor, Size]:
    """[SIDE, SIDE, 3] between 0 and 1, squeezed so that nothing is cut off; and the size before."""
    picture = read_picture(path)
    squeezed = picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return torch.from_numpy(np.asarray(squeezed, np.float32) / 255), picture.size
