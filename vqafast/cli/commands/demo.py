"""`vqafast demo`."""

import contextlib
import tempfile
from pathlib import Path

from vqafast.cli.app import app
from vqafast.cli.tables import print_runs


@app.command(sort_key=0)
def demo(
    *, out: Path | None = None, seed: int = 0, shuffle_features: bool = False, device: str = "auto"
) -> None:
    """Compare UpDn, DCCE and MSCD on a small synthetic dataset, with no download.

    Args:
        out: A new folder that keeps the data and the runs. By default nothing is kept.
        seed: Seeds the data and the training.
        shuffle_features: A control: pair every question with another scene's features.
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.demo.run import demo as run_demo

    with contextlib.ExitStack() as stack:
        folder = out or stack.enter_context(tempfile.TemporaryDirectory())
        print_runs(run_demo(folder, seed=seed, shuffle_features=shuffle_features, device=device))
    print("The data is synthetic: generated scenes whose answer priors are reversed at test time.")
    print("These figures show the methods at work; they are not VQA-CP results.")
    if shuffle_features:
        print("The features were shuffled, so whatever is scored here comes from priors alone.")
