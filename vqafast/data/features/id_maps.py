"""The side files that say which row of an HDF5 file belongs to which image."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vqafast.data.features.image import Size, size_of
from vqafast.data.lists import load_values
from vqafast.data.tables.values import RowError, as_id
from vqafast.errors import VqaError, some

_ENDINGS = "_imgid2idx", "_imgid2img", "_info", "_merged_info"
_SHARD = re.compile(r"(.*)_([0-9]+)")


class Entry(NamedTuple):
    row: int
    shard: int | None = None
    regions: int | None = None
    """How many of the row's regions are real."""
    size: Size | None = None


class IdMap(NamedTuple):
    path: Path
    entries: dict[str, Entry]


class IdMaps:
    """Pairs each HDF5 file with one of the `given` maps or else with the one beside it."""

    def __init__(self, given: Sequence[Path]) -> None:
        self._given, self._read = given, cache(_read_entries)
        for path in given:
            self._read(path)

    def of(self, features: Path, rows: int, is_only_file: bool) -> IdMap | None:
        shard = _SHARD.fullmatch(features.stem)
        stems = [features.stem, *([shard[1]] if shard else [])]
        names = [
            stem + end + kind for stem in stems for end in _ENDINGS for kind in (".pkl", ".json")
        ]
        named = [path for path in self._given if path.name in names]
        choices = (
            [path for path in named if path.parent == features.parent]
            or named
            or [path for path in self._given if is_only_file or len(self._read(path)) == rows]
            or [path for name in names if (path := features.with_name(name)).is_file()]
        )
        if not choices:
            return None
        entries = self._read(choices[0])
        if any(self._read(other) != entries for other in choices):
            raise VqaError(
                f"{features}: the id maps {some(choices)} differ, and each could be its own; "
                f"give only the right one, named {features.stem}{_ENDINGS[0]}{choices[0].suffix}"
            )
        number = int(shard[2]) if shard else None
        own = {name: entry for name, entry in entries.items() if entry.shard in (None, number)}
        return IdMap(choices[0], own)


def _read_entries(path: Path) -> dict[str, Entry]:
    values = load_values(path)
    if not isinstance(values, dict) or not values:
        raise VqaError(
            f"{path} is neither features nor an id map, which gives each image id its row of an "
            "HDF5 file, as train36_imgid2idx.pkl does"
        )
    entries = {}
    for name, value in values.items():
        try:
            entries[name.decode() if isinstance(name, bytes) else str(name)] = _entry(value)
        except (RowError, TypeError, ValueError) as error:
            raise VqaError(
                f"{path} is not an id map: {some([name])} has {some([value])}, not a row number"
            ) from error
    return entries


def _entry(value: Any) -> Entry:
    """A row number, or GQA's record of one."""
    fields = value if isinstance(value, dict) else {"idx": value}
    row, shard = as_id(fields.get("idx", fields.get("index"))), fields.get("file")
    count = fields.get("objectsNum")
    if type(row) is not int or any(type(one) not in (int, type(None)) for one in (shard, count)):
        raise TypeError
    return Entry(row, shard, count, size_of(fields.get("width"), fields.get("height")))
