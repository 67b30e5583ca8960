"""Which of a record's columns hold the question, its image, its answers and the rest."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import msgspec

from vqafast.data.tables.values import Row, RowError, as_text
from vqafast.errors import VqaError, some

Pairs = Mapping[str, str | Sequence[str]] | Sequence[str]
"""A mapping to one value or several, or texts such as "question=Frage"."""

# In order of preference, and as `plain` spells them.
USUAL = {
    "id": "questionid qid qaid quesid qidunique questionindex id",
    "question": "question sent questiontext questions query",
    "image": "imagename imgname image imagefilename imagefile imagepath imgpath img images "
    "imageid imgid filename file picture photo",
    "answers": "answers directanswers",
    "answer": "answer answertext gtanswer groundtruth ans",
    "main_answer": "multiplechoiceanswer",
    "question_type": "questiontype qtype typesdetailed type",
    "answer_type": "answertype atype typesstructural",
}
_NUMBERED_ANSWER = re.compile(r"(?:answers?|ans)([0-9]+)")


class Layout(msgspec.Struct, frozen=True):
    """For each field, the record's own names of the columns that may hold it."""

    id: list[str]
    question: list[str]
    image: list[str]
    answers: list[str]
    """These hold several answers between them."""
    answer: list[str]
    main_answer: list[str]
    question_type: list[str]
    answer_type: list[str]
    label: list[str]
    """LXMERT's scores by answer."""
    choices: list[str]
    is_answer_named: bool
    may_have_answers: bool


def plain(column: object) -> str:
    """The same for `question_id`, `questionId` and `Question ID`."""
    return "".join(filter(str.isalnum, as_text(str(column)[:200], "column").lower()))


def pairs_of(pairs: Pairs, flag: str, example: str) -> dict[str, list[str]]:
    if isinstance(pairs, Mapping):
        return {plain(left): _listed(right) for left, right in pairs.items()}
    grouped: dict[str, list[str]] = {}
    for text in _listed(pairs):
        left, equals, right = text.partition("=")
        if not equals:
            raise VqaError(f"{flag} takes pairs such as {example}, not {text!r}")
        grouped.setdefault(plain(left), []).append(right.strip())
    return grouped


def _listed(values: object) -> list[str]:
    return list(map(str, values if isinstance(values, list | tuple) else [values]))


def overriding(*conditions: Pairs) -> dict[str, list[str]]:
    """All of these --where conditions. On one column, the last one holds."""
    each = (pairs_of(one, "--where", "split=train") for one in conditions)
    return {column: values for one in each for column, values in one.items()}


class Columns:
    """`named` maps fields to columns. A field that it leaves out goes by the `usual` names."""

    def __init__(
        self, named: Pairs = (), usual: Mapping[str, str] = USUAL, flag: str = "--columns"
    ) -> None:
        self._flag = flag
        self._usual = {field: names.split() for field, names in usual.items()}
        fields = {plain(field): field for field in usual} | {"questionid": "id"}
        given = pairs_of(named, flag, "answer=Antwort")
        if unknown := [field for field in given if field not in fields]:
            raise VqaError(f"{flag} has no field {unknown[0]}; choose from {', '.join(usual)}")
        self._named = {
            fields[field]: [plain(name) for name in names if name] for field, names in given.items()
        }
        self.are_usual = not given
        self._unseen = {plain(name): name for names in given.values() for name in names if name}
        self.positions = [int(name) for name in self._unseen if name.isdecimal()]
        """If columns are named by number, the table has no header."""
        self.layout = lru_cache(1024)(self._layout)

    def count_known(self, columns: Iterable[object]) -> int:
        """How many fields these columns would fill."""
        names = set(map(plain, columns))
        known = [[*usual, *self._named.get(field, ())] for field, usual in self._usual.items()]
        numbered = any(map(_NUMBERED_ANSWER.fullmatch, names))
        return numbered + sum(not names.isdisjoint(spellings) for spellings in known)

    def could_be_header(self, known: int) -> bool:
        """Whether so many known names are more than chance."""
        return known >= min(2, len(self._usual))

    def check_all_seen(self) -> None:
        if self._unseen:
            raise VqaError(
                f"{self._flag} names {some([*self._unseen.values()])}, which no file has"
            )

    def _layout(self, columns: tuple[str, ...]) -> Layout:
        names = [plain(column) for column in columns]
        for name in names:
            self._unseen.pop(name, None)

        def among(spellings: Sequence[str]) -> list[str]:
            pairs = list(zip(columns, names, strict=True))
            return [column for spelling in spellings for column, name in pairs if name == spelling]

        named = {field: among(spellings) for field, spellings in self._named.items()}
        # A named column that this file lacks leaves the usual ones; `id=` switches them off.
        named = {field: found for field, found in named.items() if found or not self._named[field]}
        taken = {column for found in named.values() for column in found}
        found = {
            field: [column for column in among(self._usual.get(field, ())) if column not in taken]
            for field in USUAL
        }
        is_answer_named = "answer" in named or "answers" in named
        if is_answer_named:
            found["answer"] = found["answers"] = []
        elif "questions" in names:
            # Where every heading is a plural, "Answers" says nothing of how many a cell has.
            found["answer"], found["answers"] = found["answers"] + found["answer"], []
        elif numbered := [name for name in names if _NUMBERED_ANSWER.fullmatch(name)]:
            single = found["answer"] + found["answers"]
            if single and {"0", "1"} & {name.lstrip("answer") for name in numbered}:
                raise RowError(
                    f"{some(among(numbered))} could be votes or choices beside {single[0]}; say "
                    f'--columns "answer={single[0]}", or give answers=COLUMN for each vote'
                )
            found["answer"], found["answers"] = [], single + among(list(dict.fromkeys(numbered)))
        else:
            found["answers"] = found["answers"][:1]
        found |= named | {"label": among(["label"])}
        return Layout(
            **found,
            may_have_answers=any(
                found[one] for one in ("answers", "answer", "main_answer", "label")
            ),
            choices=among(["choices", "options"]),
            is_answer_named=is_answer_named,
        )


class Filter:
    """Keeps the records whose columns each have one of the values given for them."""

    def __init__(self, where: Pairs = ()) -> None:
        given = overriding(where)
        self.wanted = {name: {one.lower() for one in values} for name, values in given.items()}
        self.seen: dict[str, set[str]] = {name: set() for name in given}
        self._columns = lru_cache(1024)(
            lambda columns: {plain(one): one for one in columns if plain(one) in given}
        )

    def keeps(self, row: Row, may_lack: bool) -> bool:
        """`may_lack` is for half a record, whose other half may have the column."""
        columns = self._columns(tuple(row))
        verdicts = [may_lack or len(columns) == len(self.wanted)]
        for name, column in columns.items():
            value = "" if row[column] is None else row[column]
            text = str(value) if type(value) is bool else as_text(value, column)
            self.seen[name].add(text := text.strip().lower())
            verdicts.append(text in self.wanted[name])
        return all(verdicts)

    def check_all_seen(self, files: str) -> None:
        for name, values in self.wanted.items():
            if absent := sorted(values - self.seen[name]):
                others = f"only {some(sorted(self.seen[name]), 8)}"
                raise VqaError(
                    f"{files}: no record has {name}={absent[0]}, "
                    f"{others if self.seen[name] else 'nor that column at all'}"
                )
