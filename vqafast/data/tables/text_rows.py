"""The records of a table with commas, semicolons, tabs or bars, and of DAQUAR's text files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from vqafast.data.tables.columns import Columns, plain
from vqafast.data.tables.values import MOST_RECORD_BYTES, Cells, Row
from vqafast.errors import VqaError, some

_DELIMITERS = "\t|;,"
MOST_TITLE_LINES = 30
_DAQUAR_IMAGE = re.compile(r"\bimage[0-9]+\b(?= *\?\s*$)")


def text_records(name: str, content: bytes, columns: Columns) -> Iterator[tuple[int, Row]]:
    top = list(islice(_lines(name, content), MOST_TITLE_LINES))
    first = next((line for line in top if line.strip()), "")
    if columns.positions:
        return _without_header(name, content, first, max(columns.positions))
    # A title can mention questions and answers too, so the best line wins rather than the first.
    known, skipped, cells, delimiter = max(
        (
            (columns.count_known(cells := _cells(line, delimiter)), at, cells, delimiter)
            for at, line in enumerate(top)
            for delimiter in _DELIMITERS
        ),
        key=lambda choice: (choice[0], -choice[1], len(choice[2])),
    )
    if columns.could_be_header(known):
        header = _header(name, cells, columns)
        return _records(name, _table(name, content, delimiter, skipped), header, has_header=True)
    if _DAQUAR_IMAGE.search(first):
        return _daquar(name, content)
    raise VqaError(
        f"{name} is not JSON, and has no header row that names its columns as expected; it "
        f"begins {first.strip()[:80]!r}. Name the columns, or number them if there is no header, "
        "as in --columns image=1 question=2 answer=3"
    )


def _lines(name: str, content: bytes) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    for number, line in enumerate(iter(lambda: text.readline(MOST_RECORD_BYTES), ""), 1):
        if len(line) == MOST_RECORD_BYTES:
            raise VqaError(f"{name}, line {number}: longer than {MOST_RECORD_BYTES >> 20} MB")
        yield line


def _cells(line: str, delimiter: str) -> list[str]:
    # Cut short of the size at which the csv module raises.
    cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(name: str, cells: list[str], columns: Columns) -> list[str]:
    """A repeated "answer" is numbered, as one more person's."""
    header, uses = [], Counter[str]()
    for cell in cells:
        uses[key := plain(cell)] += 1
        if uses[key] > 1 and not key.startswith("ans") and columns.count_known([cell]):
            raise VqaError(f'{name} has two columns named "{cell}"; rename one')
        header.append(cell if uses[key] == 1 else f"{cell} {uses[key]}")
    return header


def _without_header(name: str, content: bytes, first: str, least: int) -> Iterator[tuple[int, Row]]:
    for delimiter in _DELIMITERS:
        if (count := len(_cells(first, delimiter))) >= least:
            header = [str(number) for number in range(1, count + 1)]
            return _records(name, _table(name, content, delimiter, 0), header, has_header=False)
    raise VqaError(f"{name}: --columns names column {least}, and its first row has fewer")


def _table(
    name: str, content: bytes, delimiter: str, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line on which it begins."""
    lines = islice(_lines(name, content), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise VqaError(
            f'{name}, line {line}: {error}; a cell that begins with " must end with one, and '
            "double those inside it"
        ) from error


def _records(
    name: str, rows: Iterator[tuple[int, list[str]]], header: list[str], has_header: bool
) -> Iterator[tuple[int, Row]]:
    headings = next(rows)[1] if has_header else None
    named = max(at for at, column in enumerate(header, 1) if plain(column))
    width = 0
    for line, cells in rows:
        # Files that were joined end to end repeat their header.
        if cells == headings:
            continue
        # Some programs end each row but the header with a delimiter.
        width = width or len(cells)
        is_overlong = len(cells) > len(header) and (
            len(cells) != width or any(cells[len(header) :])
        )
        lacking = header[len(cells) : named]
        if is_overlong or not all(
            plain(column)[-1:].isdigit() and has_header for column in lacking
        ):
            raise VqaError(
                f"{name}, line {line}: {len(cells)} cells instead of {len(header)} "
                f"({some(cells, 5)}); give every row all its cells, and quote those that contain "
                "the delimiter"
            )
        yield line, Cells(zip(header, cells + [""] * len(header), strict=False))


def _daquar(name: str, content: bytes) -> Iterator[tuple[int, Row]]:
    """A question that ends "in the image7 ?" on one line, and its answer on the next."""
    lines = ((at, line.strip()) for at, line in enumerate(_lines(name, content), 1) if line.strip())
    for number, question in lines:
        image, (_, answer) = _DAQUAR_IMAGE.search(question), next(lines, (0, ""))
        if not image or not answer or _DAQUAR_IMAGE.search(answer):
            raise VqaError(
                f'{name}, line {number}: expected a question that ends like "image7 ?", with its '
                "answer on the next line"
            )
        # With its number, the word would let a model learn the answers by heart.
        text = _DAQUAR_IMAGE.sub("image", question)
        yield number, {"question": text, "image": image[0], "answer": answer}
