"""Which of the baseline's mistakes each row corrects, and which only one of two rows does."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vqafast.reporting.comparison import Comparison
from vqafast.reporting.escaping import spreadsheet_text

# Shared among the lists of examples, so that the page stays small however many rows it has.
_EXAMPLES_A_PAGE, _MOST_A_LIST = 3000, 10


class Example(NamedTuple):
    question_id: str
    image: str
    question: str
    humans: list[tuple[str, int]]
    answers: list[str]


class Questions(NamedTuple):
    """Some of the test questions."""

    counts: list[int]
    """In each of the comparison's columns."""
    answerers: list[str]
    examples: list[Example]


class Pair(NamedTuple):
    """DCCE's Table 5: a row against another."""

    other: str
    only_this: Questions
    only_other: list[int]
    both: list[int]


class Corrections(NamedTuple):
    name: str
    corrected: Questions
    broken: Questions
    pairs: list[Pair]


def corrections(comparison: Comparison) -> list[Corrections]:
    rows, baseline = comparison.rows, comparison.baseline
    corrects = {name: comparison.corrects(name) for name in rows if name != baseline}
    shown = min(_MOST_A_LIST, _EXAMPLES_A_PAGE // len(rows) ** 2)
    texts, images = comparison.data.questions("test"), comparison.data.features.images
    members = np.zeros((len(comparison.columns), len(texts)), bool)
    for place, column in enumerate(comparison.columns):
        members[place, column.questions] = True

    def counts(chosen: NDArray[np.bool_]) -> list[int]:
        return [int(np.count_nonzero(chosen & member)) for member in members]

    def questions(chosen: NDArray[np.bool_], *names: str) -> Questions:
        places = np.flatnonzero(chosen)
        sample = np.random.default_rng(0).choice(places, min(shown, len(places)), replace=False)
        examples = [
            Example(
                str(comparison.references.question_ids[row]),
                images[comparison.test.image[row]],
                texts[row],
                comparison.human_answers(row),
                [rows[name].answers[0][row] for name in (baseline, *names)],
            )
            for row in sorted(sample)
        ]
        return Questions(counts(chosen), [baseline, *names], examples)

    def pair(name: str, other: str) -> Pair:
        this, that = corrects[name], corrects[other]
        only_this = questions(this & ~that, name, other)
        return Pair(other, only_this, counts(that & ~this), counts(this & that))

    return [
        Corrections(
            name,
            questions(corrects[name], name),
            questions(rows[baseline].right & ~rows[name].right, name),
            [pair(name, other) for other in corrects if other != name],
        )
        for name in corrects
    ]


def write_questions(path: Path, comparison: Comparison) -> None:
    """A line for each test question, with each row's first seed's answer and its accuracy."""
    references, images = comparison.references, comparison.data.features.images
    humans = (
        "; ".join(f"{answer} ({votes})" for answer, votes in comparison.human_answers(row))
        for row in range(len(comparison.test))
    )
    texts = [
        ("question_id", references.question_ids),
        ("image", (images[place] for place in comparison.test.image)),
        ("question", comparison.data.questions("test")),
        ("question_type", references.question_types),
        ("answer_type", references.answer_types),
        ("humans", humans),
    ]
    for name, row in comparison.rows.items():
        texts.append((f"{name} answer", row.answers[0]))
        texts.append((f"{name} accuracy", (f"{100 * score:.2f}" for score in row.scores[0])))
    titles, columns = zip(*texts, strict=True)
    # Excel needs the byte order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, titles))
        for cells in zip(*columns, strict=True):
            writer.writerow("" if cell is None else spreadsheet_text(str(cell)) for cell in cells)
