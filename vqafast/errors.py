"""The error that commands report in one line."""

from collections.abc import Sequence


class VqaError(Exception):
    """A fault in the user's files or settings, or a run that cannot go on. It names the cause."""


def some(items: Sequence[object], shown: int = 3) -> str:
    """The first few items, for a message."""
    more = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(str(item)[:80] for item in items[:shown]) + more


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**63:
        raise VqaError(f"the seed must lie between 0 and 2^63 - 1, not {seed}")
