"""The research code's word and answer lists, which its checkpoints do not carry."""

from pathlib import Path
from typing import Any

import msgspec

from vqafast.data.pickles import load_pickle
from vqafast.errors import VqaError
from vqafast.files import reading

_Numbered = list[str] | dict[str, int]


def read_words(path: Path) -> list[str]:
    """dictionary.pkl or .json: a mapping of the words to their ids, and their list."""
    mapping, words = _read(path, tuple[dict[str, int], list[str]], "dictionary")
    if _in_order(path, mapping) != words:
        raise VqaError(f"{path}: its mapping and its list number the words differently")
    return words


def read_answers(path: Path) -> list[str]:
    """trainval_label2ans or trainval_ans2label, as .pkl or .json."""
    answers = _read(path, _Numbered, "trainval_label2ans or trainval_ans2label")
    return answers if isinstance(answers, list) else _in_order(path, answers)


def _read(path: Path, kind: Any, expected: str) -> Any:
    if path.suffix.lower() == ".json":
        with reading(path):
            content = msgspec.json.decode(path.read_text("utf-8-sig"))
    else:
        content = load_pickle(path)
    try:
        return msgspec.convert(content, kind)
    except msgspec.ValidationError as error:
        raise VqaError(f"{path} is not the research code's {expected}: {error}") from error


def _in_order(path: Path, ids: dict[str, int]) -> list[str]:
    if sorted(ids.values()) != list(range(len(ids))):
        raise VqaError(f"{path}: its ids are not 0 to {len(ids) - 1}, each used once")
    return sorted(ids, key=ids.__getitem__)
