"""Reads the research code's side files: lists of answers or of question ids, and id maps."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, TypeVar

from vqafast.data.pickles import is_pickle, unpickle
from vqafast.data.tables.columns import USUAL, Columns
from vqafast.data.tables.json_rows import decode_json, is_json_lines
from vqafast.data.tables.rows import content_of, is_json, read_rows
from vqafast.data.tables.text_rows import MOST_TITLE_LINES
from vqafast.data.tables.values import QuestionId, Row, RowError, as_id, as_text, first_value
from vqafast.errors import VqaError, some
from vqafast.files import members, reading

Item = TypeVar("Item")


def load_values(path: Path) -> Any:
    """What a pickle or a JSON file holds, or else the lines of a text."""
    files = members(path)
    if len(files) != 1:
        raise VqaError(f"{path} holds {len(files)} files; give one")
    content = content_of(files[0])
    with reading(path):
        if is_pickle(files[0].label, content):
            return unpickle(content, str(path))
        if (is_json(content) or path.suffix == ".json") and not is_json_lines(content):
            return decode_json(str(path), content)
        return [line.strip() for line in content.decode().splitlines() if line.strip()]


def read_answer_list(path: Path) -> list[str]:
    """From a list, a text with an answer a line, or a map from each answer to its place."""
    values = load_values(path)
    # openvqa saves the map, and then its inverse.
    if isinstance(values, list) and [type(one) for one in values[:3]] == [dict, dict]:
        values = values[0]
    if isinstance(values, dict):
        places = list(values.values())
        if any(type(place) is not int for place in places) or len(set(places)) < len(places):
            raise VqaError(f"{path} must list the answers, or give each a number of its own")
        values = sorted(values, key=values.__getitem__)
    return _each(path, values, lambda value: as_text(value, "answer"))


def read_question_ids(path: Path) -> list[QuestionId]:
    """From a list, a text with an id a line, a map's keys, or any file of questions."""
    values = load_values(path)
    values = list(values) if isinstance(values, set) else values
    if isinstance(values, dict) and not any(type(one) is list for one in values.values()):
        values = list(values)
    columns, ids = Columns(usual={"id": USUAL["id"]}), []

    def is_id(value: object) -> bool:
        is_row = isinstance(value, dict) or not {*str(value)}.isdisjoint(",;\t|{")
        return not is_row and not columns.count_known([value])

    if isinstance(values, list) and all(map(is_id, values[:MOST_TITLE_LINES])):
        return _each(path, values, as_id)

    def take(row: Row) -> None:
        ids.append(as_id(first_value(row, columns.layout(tuple(row)).id)))

    read_rows(path, columns, take)
    return ids


def listed_ids(path: Path, known: Container[QuestionId]) -> list[QuestionId]:
    """The ids in the file, each of which must be `known`."""
    listed = read_question_ids(path)
    if unknown := [key for key in listed if key not in known]:
        raise VqaError(
            f"{path}: {len(unknown):,} ids are of no question (ids {some(unknown)}); give all the "
            "questions that it splits, such as both train2014 and val2014 for VQA-CP"
        )
    return listed


def _each(path: Path, values: object, convert: Callable[[object], Item]) -> list[Item]:
    if not isinstance(values, list | tuple) or not values:
        raise VqaError(f"{path} is empty, or is not a list")
    items: list[Item] = []
    try:
        items.extend(map(convert, values))
    except RowError as error:
        raise VqaError(f"{path}, entry {len(items) + 1}: {error}") from error
    return items
