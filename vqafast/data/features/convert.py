"""Turns whatever `--features` names into a feature store, and finds questions' images in it."""

from collections.abc import Sequence
from pathlib import Path

from vqafast.console import track
from vqafast.data.dataset import FEATURES_FOLDER
from vqafast.data.features.names import ImageNames, Names, bare_key, image_key
from vqafast.data.features.sources import existing_store, read_features
from vqafast.data.features.store import FeatureStore
from vqafast.data.features.writer import Conversion, write_store
from vqafast.errors import VqaError, some


def feature_store(
    paths: Sequence[Path], scratch: Path, needed: Sequence[Names] | None = None
) -> FeatureStore:
    """A prepared dataset's store as it is, or else the files converted to a store in `scratch`.

    With `needed`, the names of each question's image, only those images are converted, and all of
    them must be there. Without it, no image may be damaged.
    """
    conversion = convert(paths, scratch, needed)
    wanted = [(key,) for key in conversion.damaged] if needed is None else needed
    positions = locate(conversion, wanted)
    if lacking := [names for names in wanted if names not in positions]:
        raise VqaError(why_lacking(conversion, lacking))
    return conversion.store


def convert(paths: Sequence[Path], folder: Path, only: Sequence[Names] | None = None) -> Conversion:
    if len(paths) == 1 and (store := existing_store(paths[0])):
        return Conversion(store, {})
    images = read_features(paths)
    if only is not None:
        keys = {bare_key(name) for names in set(only) for name in names}
        # The first is kept so that a message can show how the files name their images.
        images = (one for at, one in enumerate(images) if not at or bare_key(one.name) in keys)
    return write_store(folder / FEATURES_FOLDER, track(images, "Converting features"))


def locate(conversion: Conversion, images: Sequence[Names]) -> dict[Names, int]:
    """The position of each of these images that the store has."""
    store = conversion.store
    # The damaged ones take part, or a namesake in another folder could pass for one of them.
    find = ImageNames([*store.images, *conversion.damaged]).find
    positions = {
        names: at
        for names in dict.fromkeys(images)
        if (at := find(names)) is not None and at < len(store.images)
    }
    paths: dict[int, str] = {}
    for names, position in positions.items():
        if "/" in (path := image_key(names[0])):
            shorter, longer = sorted((paths.get(position, path), path), key=len)
            if not f"/{longer}".endswith(f"/{shorter}"):
                raise VqaError(
                    f"the images {shorter} and {longer} would both get the features of "
                    f"{store.images[position]}; name the features by folder too"
                )
            paths[position] = longer
    return positions


def why_lacking(conversion: Conversion, lacking: Sequence[Names]) -> str:
    """Sentences on the images that the store does not have."""
    faults, damaged = list(conversion.damaged.values()), ImageNames(list(conversion.damaged))
    found = {names: damaged.find(names) for names in dict.fromkeys(lacking)}
    sentences = []
    if missing := [names[0] for names, fault in found.items() if fault is None]:
        sentences.append(
            f"The missing images are {some(missing)}; the feature files have "
            f"{some(conversion.store.images)}"
        )
        if faults and len(missing) == len(found):
            sentences.append(f"They may be in a damaged row, such as {faults[0]}")
        sentences.append("Add the files that hold the missing ones")
    if broken := [faults[fault] for fault in found.values() if fault is not None]:
        sentences.append(
            f"{len(broken):,} images are damaged and have no good copy: {'; '.join(broken[:3])}. "
            "Download or extract them again"
        )
    return ". ".join(sentences)
