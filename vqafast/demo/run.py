"""Generates the scenes, prepares them, and trains each method as `vqafast train` does."""

from pathlib import Path
from typing import Any

from vqafast.data.prepare import prepare
from vqafast.demo.scenes import write_scenes
from vqafast.errors import check_seed
from vqafast.files import PathLike, refuse_to_overwrite
from vqafast.training.train import train

DEMO_METHODS = ("updn", "dcce", "mscd")
# The same small model and budget for every method; the rest of each recipe is its default.
DEMO_SETTINGS: dict[str, Any] = {
    "epochs": 16,
    "batch_size": 128,
    "learning_rate": 2e-3,
    "hidden": 128,
    "embedding_width": 32,
}


def demo(
    out: PathLike, *, seed: int = 0, shuffle_features: bool = False, device: str = "auto"
) -> dict[str, dict[str, Any]]:
    """Each method's metrics.

    `out` gets the scenes' `files`, their `dataset`, the runs, and the `settings.toml` with which
    `train` and `sweep` make further runs like them.
    """
    folder = Path(out)
    check_seed(seed)
    refuse_to_overwrite(folder)
    files = write_scenes(folder / "files", seed, shuffle_features=shuffle_features)
    prepare(files.train, files.test, files.features, folder / "dataset")
    (folder / "settings.toml").write_text(
        "".join(f"{key} = {value}\n" for key, value in DEMO_SETTINGS.items())
    )
    return {
        method: train(
            folder / "dataset", method, folder / method, seed=seed, device=device, **DEMO_SETTINGS
        ).metrics
        for method in DEMO_METHODS
    }
