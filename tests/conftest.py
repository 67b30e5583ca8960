import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from vqafast.data.prepare import prepare
from vqafast.demo.scenes import write_scenes

# Triton reads this as it is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder that holds `data` and `golden`."""
    if "VQAFAST_TEST_DATA" not in os.environ:
        pytest.skip("VQAFAST_TEST_DATA is not set")
    return Path(os.environ["VQAFAST_TEST_DATA"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small prepared dataset, with the files that it came from beside it in `files`."""
    folder = tmp_path_factory.mktemp("scenes")
    files = write_scenes(folder / "files", 0, train_scenes=60, test_scenes=20)
    prepare(files.train, files.test, files.features, folder / "dataset")
    return folder / "dataset"
