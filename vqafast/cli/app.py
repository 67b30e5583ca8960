"""The command line, and the option types that commands share."""

import tomllib
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from vqafast.errors import VqaError

app = App(
    name="vqafast",
    help="Train and evaluate debiased Visual Question Answering models.",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

Files = Annotated[list[Path], Parameter(consume_multiple=True)]
Assignments = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Evaluator = Literal["2021", "2017"]
Precision = Literal["auto", "bf16", "fp16", "fp32"]


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def assigned(assignments: list[str] | None, job: Callable[..., object]) -> dict[str, Any]:
    """Settings for `job`. A value is read as TOML or, since shells drop quotes, as text."""
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise VqaError(f"--set {assignment}: write KEY=VALUE")
        key = key.strip().replace("-", "_")
        if key in signature(job).parameters:
            raise VqaError(f"--set {assignment}: {key} is an option, not a recipe setting")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings
