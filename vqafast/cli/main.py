"""The entry point: it turns faults into one line and an exit status."""

import signal
import sys
from collections.abc import Sequence

import vqafast.cli.commands  # noqa: F401
from vqafast.cli.app import app
from vqafast.console import console
from vqafast.errors import VqaError


def main(arguments: Sequence[str] | None = None) -> None:
    # A job scheduler's stop request then unwinds as Ctrl-C does, removing unfinished outputs.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(arguments)
    except (VqaError, OSError) as error:
        console.print(f"error: {error}")
        sys.exit(1)
