"""Works out what each `--features` path holds, and reads it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from vqafast.data.dataset import Dataset, is_dataset
from vqafast.data.features.hdf5 import SIGNATURE, read_hdf5
from vqafast.data.features.id_maps import IdMaps
from vqafast.data.features.image import Found, ImageFeatures
from vqafast.data.features.names import PICTURE_SUFFIXES
from vqafast.data.features.per_image import INFO_SUFFIX, is_image_file, read_image_file
from vqafast.data.features.store import FeatureStore, is_store
from vqafast.data.features.tsv import looks_like_tsv, read_tsv
from vqafast.data.pickles import is_pickle
from vqafast.data.tables.rows import is_json
from vqafast.errors import VqaError
from vqafast.files import Member, members

_LAYOUTS = "TSV, HDF5, a prepared dataset, or a folder or zip of .pth, .npz, .npy or .bin files"


def existing_store(path: Path) -> FeatureStore | None:
    if is_dataset(path):
        return Dataset(path).features
    return FeatureStore(path) if is_store(path) else None


def read_features(paths: Sequence[Path]) -> Iterator[Found]:
    """Recognises every file before it reads the first."""
    readers: list[Iterator[Found]] = []
    files: list[tuple[Member, bool]] = []
    for path in paths:
        if store := existing_store(path):
            readers.append(_read_store(store))
        else:
            files += _feature_files(path)
    by_name = {file.name: file for file, _ in files}
    tables, maps = [], []
    for file, is_named in files:
        head = b"" if is_image_file(file.label) else file.head()
        if is_image_file(file.label):
            if not file.name.endswith(INFO_SUFFIX) or _partner(file.name) not in by_name:
                info = by_name.get(file.name.removesuffix(".npy") + INFO_SUFFIX)
                readers.append(read_image_file(file, info))
        elif head.startswith(SIGNATURE):
            tables.append(_unpacked(file))
        elif looks_like_tsv(head) or not head.strip():
            readers.append(read_tsv(file))
        elif is_named and (is_json(head) or is_pickle(file.label, head)):
            maps.append(Path(file.name))
        elif file.label.lower().endswith((".tar", ".tgz")):
            raise VqaError(f"{file.name} is a tar archive; unpack it and give the folder")
        else:
            raise VqaError(f"{file.name} is in no known layout; --features takes {_LAYOUTS}")
    id_maps = IdMaps(maps)
    if maps and not tables:
        raise VqaError(f"{maps[0]} is an id map; add its HDF5 file to --features")
    images = [_started(read_hdf5(path, id_maps, len(tables) == 1)) for path in tables]
    return chain(*readers, *images)


def _feature_files(path: Path) -> list[tuple[Member, bool]]:
    """Each file, and whether it was named itself. In a folder or zip, other files are passed by."""
    files = members(path)
    if [file.name for file in files] == [str(path)]:
        return [(files[0], True)]

    def holds_features(file: Member) -> bool:
        if is_image_file(file.label) or file.label.lower().endswith(PICTURE_SUFFIXES):
            return is_image_file(file.label)
        head = file.head()
        return head.startswith(SIGNATURE) or looks_like_tsv(head)

    if found := [(file, False) for file in files if holds_features(file)]:
        return found
    if any(file.label.lower().endswith(PICTURE_SUFFIXES) for file in files):
        raise VqaError(f"{path} holds pictures; make their features with `vqafast extract`")
    raise VqaError(f"{path} holds no features; --features takes {_LAYOUTS}")


def _partner(info_name: str) -> str:
    return info_name.removesuffix(INFO_SUFFIX) + ".npy"


def _unpacked(file: Member) -> Path:
    if file.is_packed:
        raise VqaError(f"{file.name}: HDF5 cannot be read from an archive; unpack it first")
    return Path(file.name)


def _started(images: Iterator[Found]) -> Iterator[Found]:
    """So that the last file's id map is checked before the first file is converted."""
    first = next(images, None)
    return chain([first] if first else [], images)


def _read_store(store: FeatureStore) -> Iterator[Found]:
    for position, key in enumerate(store.images):
        regions, place = store.values[store.rows_of(position)], str(store.folder)
        geometry = store.boxes(position), store.image_size(position)
        yield ImageFeatures(key, regions, place, *geometry, store.extractor)
