"""Reads and checks a researcher's files once, into a prepared dataset."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vqafast.data.dataset import Split, write_manifest, write_split
from vqafast.data.features.convert import convert, locate, why_lacking
from vqafast.data.features.names import Names
from vqafast.data.features.writer import Conversion
from vqafast.data.glove import read_glove
from vqafast.data.lists import listed_ids, read_answer_list
from vqafast.data.overlap import without_test_questions
from vqafast.data.questions import Example, answered, names_of, read_questions
from vqafast.data.references import collect_references, count_votes
from vqafast.data.summary import LeftOut, Summary, summarise
from vqafast.data.tables.columns import Columns, Pairs, overriding
from vqafast.data.vocabulary import Vocabulary, build_vocabulary
from vqafast.errors import VqaError
from vqafast.files import PathLike, Paths, existing, new_folder

_SPLITS = "train", "test"


def prepare(
    train: Paths,
    test: Paths | None,
    features: Paths,
    out: PathLike,
    *,
    test_ids: PathLike | None = None,
    glove: PathLike | None = None,
    answers: PathLike | None = None,
    min_answer_count: int | None = None,
    columns: Pairs = (),
    where: Pairs = (),
    train_where: Pairs = (),
    test_where: Pairs = (),
    answer_separator: str | None = None,
    drop_incomplete: bool = False,
) -> Summary:
    """Writes the dataset `out`, which appears only once it is complete.

    `train` and `test` are question and annotation files, or tables. With `test_ids`, the listed
    questions of both become the test split, and `test` may be None. `features` are files in any
    layout of docs/formats.md, or a prepared dataset whose store is then shared. docs/data.md
    describes the options.
    """
    if test is None and test_ids is None:
        raise VqaError("give the test split with --test or --test-ids")
    if answers is not None and min_answer_count is not None:
        raise VqaError("--answers and --min-answer-count both choose the answers; give one")
    files = {"train": existing(train)}
    files["test"] = files["train"] if test is None else existing(test)
    feature_files = existing(features)
    existing([*feature_files, *(path for path in (test_ids, glove) if path is not None)])
    listed_answers = None if answers is None else read_answer_list(Path(answers))
    left_out = LeftOut()

    with new_folder(Path(out)) as folder:
        read = partial(
            read_questions, columns=(named := Columns(columns)), answer_separator=answer_separator
        )
        examples = {"train": read(files["train"], where=overriding(where, train_where))}
        if test is not None:
            examples["test"] = read(files["test"], where=overriding(where, test_where))
        named.check_all_seen()
        if test_ids is not None:
            examples = _resplit(examples, Path(test_ids))
            files["train"] = files["test"] = list(dict.fromkeys(files["train"] + files["test"]))
        _check_questions(examples, files, drop_incomplete, left_out)

        # Before the features, so that a fault here is not found after minutes of converting.
        choose_words = partial(_words, listed_answers, min_answer_count, glove)
        vocabulary, vectors = choose_words(examples["train"])
        conversion = convert(feature_files, folder)
        positions = locate(
            conversion, [one.question.images for name in _SPLITS for one in examples[name]]
        )
        for name in _SPLITS:
            kept = _with_features(
                examples[name], files[name], conversion, positions, drop_incomplete
            )
            left_out.without_features += len(examples[name]) - len(kept)
            examples[name] = kept
        if left_out.without_features:
            vocabulary, vectors = choose_words(examples["train"])

        splits = [_write(folder, name, examples[name], vocabulary, positions) for name in _SPLITS]
        if not splits[0].votes.any():
            raise VqaError(f"{answers} has none of the answers in {names_of(files['train'])}")
        write_manifest(folder, vocabulary, vectors, conversion.store)
        is_shared = conversion.store.folder.parent != folder
        return summarise(examples, splits, vocabulary, vectors, conversion, is_shared, left_out)


def _resplit(examples: dict[str, list[Example]], path: Path) -> dict[str, list[Example]]:
    """The listed questions are the test split, and all the others the training split."""
    pooled = [example for split in examples.values() for example in split]
    ids = {example.question_id for example in pooled}
    if len(ids) < len(pooled):
        raise VqaError(
            f"{path} cannot choose by id, as {len(pooled) - len(ids):,} ids are in both --train "
            "and --test; give each question once, with an id of its own"
        )
    listed = set(listed_ids(path, ids))
    if len(listed) == len(ids):
        raise VqaError(f"{path} lists every question; list the test questions alone")
    return {
        name: [one for one in pooled if (one.question_id in listed) == (name == "test")]
        for name in _SPLITS
    }


def _check_questions(
    examples: dict[str, list[Example]], files: dict[str, list[Path]], drop: bool, left_out: LeftOut
) -> None:
    """Takes out of `examples` what must not be trained on."""
    # Against every test question, since one that lacks its answer is still a test question.
    given = len(examples["train"])
    examples["train"], left_out.alike_in_test = without_test_questions(*examples.values())
    left_out.repeated_in_test = given - len(examples["train"])
    if not examples["train"]:
        raise VqaError(
            "every training question is also a test question; give different files, choose "
            "records with --train-where and --test-where, or make a split with `vqafast split`"
        )
    for name, split in examples.items():
        if name == "train" or any(example.annotation.answers for example in split):
            examples[name] = answered(split, files[name], drop)
            left_out.without_answers += len(split) - len(examples[name])


def _words(
    answers: list[str] | None, least: int | None, glove: PathLike | None, training: list[Example]
) -> tuple[Vocabulary, NDArray[np.float32] | None]:
    vocabulary = build_vocabulary(training, least, answers)
    if not vocabulary.answers:
        raise VqaError("no training answer is common enough to keep; lower --min-answer-count")
    return vocabulary, None if glove is None else read_glove(Path(glove), vocabulary.words)


def _with_features(
    examples: list[Example],
    sources: list[Path],
    conversion: Conversion,
    positions: dict[Names, int],
    drop: bool,
) -> list[Example]:
    kept = [example for example in examples if example.question.images in positions]
    if kept and (drop or len(kept) == len(examples)):
        return kept
    lacking = [example for example in examples if example.question.images not in positions]
    why = why_lacking(conversion, [example.question.images for example in lacking])
    raise VqaError(
        f"{names_of(sources)}: {len(lacking):,} questions have no features, such as question "
        f"{lacking[0].question_id}. {why}"
        + (", or leave those questions out with --drop-incomplete" if kept else "")
    )


def _write(
    folder: Path,
    name: str,
    examples: list[Example],
    vocabulary: Vocabulary,
    positions: dict[Names, int],
) -> Split:
    references = collect_references(
        {example.question_id: example.annotation for example in examples}
    )
    texts = [example.question.text for example in examples]
    split = Split(
        np.array([positions[example.question.images] for example in examples], np.int32),
        vocabulary.encode(texts),
        vocabulary.type_ids(texts, references.question_types),
        *count_votes(references, vocabulary.answers),
        references.annotators.astype(np.uint8),
    )
    write_split(folder, name, split, texts, references)
    return split
