"""The entry point: it turns faults into one line and an exit status."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import vqafast.cli.commands  # noqa: F401
from vqafast.cli.app import app
from vqafast.console import console
from vqafast.errors import VqaError
from vqafast.plugins import load_plugin

# So that a "--" reaches the command.
app.meta.end_of_options_delimiter = ""


@app.meta.default
def _with_plugins(
    *arguments: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    plugin: list[Path] | None = None,
) -> None:
    """
    Args:
        plugin: A Python file to run first, which registers methods or backbones. Repeat for more.
    """
    for path in plugin or []:
        load_plugin(path)
    app(arguments)


def main(arguments: Sequence[str] | None = None) -> None:
    # A job scheduler's stop request then unwinds as Ctrl-C does, removing unfinished outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app.meta(arguments)
    except (VqaError, OSError) as error:
        console.print(f"error: {error}")
        sys.exit(1)
