"""The HDF5 layouts: a row an image, or BAN's regions end to end, with ids inside or beside."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from vqafast.data.features.id_maps import Entry, IdMaps
from vqafast.data.features.image import (
    MOST_IMAGE_BYTES,
    MOST_REGIONS,
    Damaged,
    Found,
    ImageFeatures,
    Size,
    as_regions,
    size_from_boxes,
    size_of,
)
from vqafast.data.features.names import image_key
from vqafast.errors import VqaError, some
from vqafast.files import reading

SIGNATURE = b"\x89HDF\r\n\x1a\n"
# The first of each is the name that `extract` writes.
_FEATURES = "image_features", "features", "img_features", "feats"
_IDS = "image_ids", "ids", "img_ids", "image_id"
_BOXES = "image_bb", "bboxes", "boxes"
_WIDTHS, _HEIGHTS = ("widths", "image_w"), ("heights", "image_h")
_SPANS, _SHARES, _COUNTS = "pos_boxes", "spatial_features", "num_boxes"
_CACHE_BYTES = 256 << 20


def write_hdf5(
    path: Path, names: Sequence[str], batches: Iterable[NDArray[np.floating]], extractor: str
) -> None:
    with h5py.File(path, "w") as file:
        file.attrs["extractor"] = extractor
        file.create_dataset(_IDS[0], data=list(names), dtype=h5py.string_dtype())
        written = 0
        for batch in batches:
            shape = len(names), *batch.shape[1:]
            features = file.require_dataset(_FEATURES[0], shape, batch.dtype)
            features[written : written + len(batch)] = batch
            written += len(batch)


def add_geometry(path: Path, sizes: Sequence[Size], boxes: NDArray[np.floating]) -> None:
    with h5py.File(path, "r+") as file:
        file[_WIDTHS[0]], file[_HEIGHTS[0]] = np.array(sizes).T
        file[_BOXES[0]] = boxes.astype(np.float32)


def read_hdf5(path: Path, maps: IdMaps, is_only_file: bool) -> Iterator[Found]:
    # A compressed file's chunks span many images, and would be unpacked again for each.
    with reading(path), h5py.File(path, "r", rdcc_nbytes=_CACHE_BYTES, rdcc_nslots=100_003) as file:
        table = _Table(path, file)
        for name, entry in _entries(table, maps, is_only_file):
            place = f"{path}, row {entry.row}"
            try:
                found: Found = table.image(name, entry, place)
            except ValueError as error:
                found = Damaged(name, f"{place}: image {name} cannot be used: {error}")
            yield found


class _Table:
    def __init__(self, path: Path, file: h5py.File) -> None:
        def first(*names: str, kinds: str = "fiu") -> Any:
            found = (one for name in names if isinstance(one := file.get(name), h5py.Dataset))
            return next((one for one in found if one.ndim and one.dtype.kind in kinds), None)

        self.path, self.features = path, first(*_FEATURES, kinds="f")
        if self.features is None or self.features.ndim < 2:
            raise VqaError(
                f"{path} has no floats of shape [images, regions, width] under "
                f"{' or '.join(_FEATURES[:2])}; it holds {some(list(file), 8) or 'nothing'}"
            )
        if 4 * math.prod(self.features.shape[1:]) > MOST_IMAGE_BYTES:
            raise VqaError(
                f"{path}: an image of shape {list(self.features.shape[1:])} is larger than "
                f"{MOST_IMAGE_BYTES >> 20} MB"
            )
        extractor = file.attrs.get("extractor")
        self.extractor = extractor if isinstance(extractor, str) else None
        self.spans = first(_SPANS, kinds="iu") if self.features.ndim == 2 else None
        self.rows = len(self.features if self.spans is None else self.spans)
        self.boxes, self.shares = (
            self._checked(one, len(self.features)) for one in (first(*_BOXES), first(_SHARES))
        )
        self.ids, self.widths, self.heights, self.counts = (
            None if one is None else self._checked(one, self.rows)[:].reshape(self.rows, -1)[:, 0]
            for one in (
                first(*_IDS, kinds="fiuOS"),
                first(*_WIDTHS),
                first(*_HEIGHTS),
                first(_COUNTS, kinds="iu"),
            )
        )

    def _checked(self, dataset: Any, rows: int) -> Any:
        if dataset is not None and not len(dataset) == rows > 0:
            raise VqaError(
                f'{self.path}: "{dataset.name[1:]}" has {len(dataset):,} rows, and the features '
                f"have {rows:,}; convert them again"
            )
        return dataset

    def is_unused(self, row: int) -> bool:
        """Converters allocate every row at the start, and leave those of missed images zero."""
        return not (self.features if self.spans is None else self.spans)[row].any()

    def image(self, name: str, entry: Entry, place: str) -> ImageFeatures:
        part = entry.row if self.spans is None else self._span(entry.row)
        boxes = None if self.boxes is None else self.boxes[part]
        if boxes is not None and boxes.shape[1:] != (4,):
            boxes = boxes.T if boxes.T.shape[1:] == (4,) else None
        regions = as_regions(self.features[part], None if boxes is None else len(boxes))
        size = entry.size
        if self.widths is not None and self.heights is not None:
            size = size_of(self.widths[entry.row], self.heights[entry.row])
        elif boxes is not None and self.shares is not None and self.shares.ndim > 1:
            shares = self.shares[part]
            size = size_from_boxes(boxes, shares) if shares.shape == (len(boxes), 6) else size
        count = entry.regions if self.counts is None else int(self.counts[entry.row])
        if count is not None and not 0 <= count <= len(regions):
            raise ValueError(f"it is said to have {count} regions, and the row has {len(regions)}")
        boxes = None if boxes is None else boxes[:count]
        return ImageFeatures(name, regions[:count], place, boxes, size, self.extractor)

    def _span(self, row: int) -> slice:
        assert self.spans is not None
        start, end = np.atleast_1d(self.spans[row]).tolist()
        if not 0 <= start < end <= min(len(self.features), start + MOST_REGIONS):
            raise ValueError(
                f"{_SPANS} gives it regions {start:,} to {end:,} of {len(self.features):,}, "
                f"and 1 to {MOST_REGIONS} of them are allowed"
            )
        return slice(start, end)


def _entries(table: _Table, maps: IdMaps, is_only_file: bool) -> list[tuple[str, Entry]]:
    """Each image and its row, in the file's order."""
    id_map = maps.of(table.path, table.rows, is_only_file)
    own = None if table.ids is None else list(map(_id_text, table.ids.tolist()))
    if id_map is None:
        if own is None:
            raise VqaError(
                f"{table.path} has no image ids inside, and no {table.path.stem}_imgid2idx.pkl or "
                ".json beside it; add the id map that was written with it to --features"
            )
        return [(name, Entry(row)) for row, name in enumerate(own)]
    if misfit := _misfit(table, id_map.entries, own):
        raise VqaError(
            f"{id_map.path} does not fit {table.path}: {misfit}; give the id map that was written "
            "with these features"
        )
    return sorted(id_map.entries.items(), key=lambda item: item[1].row)


def _id_text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _misfit(table: _Table, entries: dict[str, Entry], own: list[str] | None) -> str | None:
    rows = {name: entry.row for name, entry in entries.items()}
    if outside := [name for name, row in rows.items() if not 0 <= row < table.rows]:
        return f"{len(outside):,} ids point outside its {table.rows:,} rows (ids {some(outside)})"
    uses = Counter(rows.values())
    if shared := [name for name, row in rows.items() if uses[row] > 1]:
        return f"{len(shared):,} ids share a row (ids {some(shared)})"
    if own and (other := [n for n, row in rows.items() if image_key(n) != image_key(own[row])]):
        return f"{len(other):,} ids are at rows that the file gives to others (ids {some(other)})"
    unnamed = (row for row in range(table.rows) if row not in uses and not table.is_unused(row))
    if (row := next(unnamed, None)) is not None:
        return f"it names {len(rows):,} images for {table.rows:,} rows, and none for row {row}"
    return None
