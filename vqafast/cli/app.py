"""The command line, and the option types that commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

app = App(
    name="vqafast",
    help="Train and evaluate debiased Visual Question Answering models.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

Files = Annotated[list[Path], Parameter(consume_multiple=True)]
Evaluator = Literal["2021", "2017"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
