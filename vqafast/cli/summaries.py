"""What `prepare` and `split` print."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vqafast.data.summary import PriorShift, Summary, mean_shift

_TYPES_SHOWN, _FAULTS_SHOWN = 12, 3


def print_summary(made: Summary) -> None:
    for line in (*_sizes(made), *_omissions(made)):
        print(f"  {line}")
    print_shifts(made.prior_shifts)


def _sizes(made: Summary) -> Iterator[str]:
    yield f"{made.training_questions:,} training and {made.test_questions:,} test questions"
    regions = " to ".join(map(str, dict.fromkeys(made.regions)))
    shared = f", shared with {made.shared_features}" if made.shared_features else ""
    yield f"features of {made.images:,} images, {regions} regions x {made.feature_width}{shared}"
    yield f"{made.answers:,} answers, {made.question_types:,} question types, {made.words:,} words"
    if made.words_with_vectors:
        yield f"{made.words_with_vectors:,} of the words have a GloVe vector"
    coverage = f"the vocabulary covers {made.known_test_words:.1%} of the test questions' words"
    if made.answerable_test_questions is None:
        yield coverage
        yield "the test questions have no answers, so they can be answered but not scored"
    else:
        yield f"{coverage}, and has an answer to {made.answerable_test_questions:.1%} of them"


def _omissions(made: Summary) -> Iterator[str]:
    counted = {
        "dropped {} training questions that are also test questions": made.repeated_in_test,
        "kept {} training questions worded like a test question on the same image, as their ids "
        "differ": made.alike_in_test,
        "dropped {} questions without answers": made.without_answers,
        "dropped {} questions without features": made.without_features,
        "training will skip {} questions with only rare answers": made.without_known_answer,
        "took {} damaged images from a good duplicate": made.repaired_images,
        "left out {} damaged images:": len(made.damaged_images),
    }
    yield from (line.format(f"{count:,}") for line, count in counted.items() if count)
    yield from (f"  {fault}" for fault in made.damaged_images[:_FAULTS_SHOWN])


def print_shifts(shifts: Sequence[PriorShift]) -> None:
    if not shifts:
        return
    table = Table("question type", box=box.SIMPLE_HEAD, collapse_padding=True)
    for name in ("train", "commonest", "test", "commonest", "shift"):
        table.add_column(name, justify="right")
    for one in shifts[:_TYPES_SHOWN]:
        cells = (
            one.question_type[:20],
            f"{one.training_questions:,}",
            f"{one.training_answer[:10]} {one.training_share:4.0%}",
            f"{one.test_questions:,}",
            f"{one.test_answer[:10]} {one.test_share:4.0%}",
            f"{one.shift:.0%}",
        )
        table.add_row(*map(Text, cells))
    table.add_row(f"all {len(shifts):,} types", *[""] * 4, f"{mean_shift(shifts):.0%}")
    Console().print(table)
