"""How a question's name for its picture finds the features."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

PICTURE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
# pandas writes a column of ids that has a gap as 42.0.
_NUMBERED = re.compile(r"(?:(?:.*/)?(?:coco|abstract_v002)_[a-z]+[0-9]{4}_)?([0-9]+)(?:\.0)?")

Names = tuple[str, ...]
"""Every name or id that a record gives its one picture."""


def image_key(name: str) -> str:
    """The same for `Cat.JPG` and `cat`, and for `COCO_val2014_000000000042.jpg` and `42`."""
    key = unicodedata.normalize("NFC", name).strip().replace("\\", "/").removeprefix("./").lower()
    if key.endswith(PICTURE_SUFFIXES):
        key = key.rpartition(".")[0]
    numbered = _NUMBERED.fullmatch(key)
    return (numbered[1].lstrip("0") or "0") if numbered else key


def bare_key(name: str) -> str:
    """The key without any folders."""
    return image_key(image_key(name).rpartition("/")[2])


def may_be_one_image(one: Names, other: Names) -> bool:
    """Whether two records name the same picture, if one of them may leave out folders."""
    return one == other or any(ImageNames([image_key(name)]).find(other) == 0 for name in one)


class ImageNames:
    """Finds keys by name. Either side may have more folders in front, if one key alone fits."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._exact = {key: position for position, key in enumerate(keys)}
        self._by_ending: dict[str, int | None] = {}
        for position, key in enumerate(keys):
            for ending in {image_key(key), *_endings(key)}:
                self._by_ending[ending] = None if ending in self._by_ending else position

    def find(self, names: Sequence[str]) -> int | None:
        """The position of the image that goes by one of these names."""
        for key in map(image_key, names):
            if (position := self._exact.get(key, self._by_ending.get(key))) is not None:
                return position
            for ending in _endings(key):
                if ending in self._exact:
                    return self._exact[ending]
        return None


def _endings(key: str) -> Iterator[str]:
    """The key with ever fewer of its folders."""
    while "/" in key:
        key = key.partition("/")[2]
        yield image_key(key)
