"""The demo's targets: its time, the gain over UpDn, and that the gain needs the images."""

import time

import pytest

from vqafast.demo.run import demo


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_demo(tmp_path, capsys, seed):
    def accuracies(shuffled):
        runs = demo(tmp_path / str(shuffled), seed=seed, shuffle_features=shuffled)
        return {method: metrics["test"]["overall"] for method, metrics in runs.items()}

    started = time.perf_counter()
    real = accuracies(False)
    seconds = time.perf_counter() - started
    shuffled = accuracies(True)
    with capsys.disabled():
        print(f"\nseed {seed}: {seconds:.0f} s, {real}, with shuffled features {shuffled}")
    for method in ("dcce", "mscd"):
        assert real[method] >= real["updn"] + 5
        assert shuffled[method] < real["updn"]
