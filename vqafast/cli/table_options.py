"""The options of every command that reads questions from tables."""

from typing import Annotated

from cyclopts import Group, Parameter

TABLES = Group("Tables", sort_key=1)

_Pairs = Annotated[tuple[str, ...], Parameter(consume_multiple=True, show_default=False)]
Columns = Annotated[
    _Pairs,
    Parameter(
        group=TABLES,
        help="Name unusual columns, as in question=Frage, or number them if there is no header. "
        "The fields are id, question, image, answer, answers, main_answer, question_type and "
        "answer_type.",
    ),
]
ResultsColumns = Annotated[
    _Pairs, Parameter(group=TABLES, help="As --columns, for the id and answer of the results.")
]
Where = Annotated[
    _Pairs, Parameter(group=TABLES, help="Keep the records with these values, as in q_lang=en.")
]
SplitWhere = Annotated[_Pairs, Parameter(group=TABLES, help="As --where, for this split alone.")]
AnswerSeparator = Annotated[
    str | None, Parameter(group=TABLES, help="What parts several answers in one cell.")
]
