"""Batches are the same wherever their features are kept, and whatever they are padded to."""

import numpy as np
import pytest
import torch

from tests.samples import flat, loader_of, regions_of, tsv_line, write
from vqafast.data.dataset import Dataset
from vqafast.data.features.store import FeatureStore
from vqafast.data.loader import fixed_shapes
from vqafast.data.prepare import prepare
from vqafast.data.vocabulary import Vocabulary
from vqafast.devices import Hardware, choose_device
from vqafast.methods import METHODS, Recipe
from vqafast.training.memory import plan_memory
from vqafast.training.order import epoch_batches

DEVICE = choose_device()
IMAGES = 12


def regions(image):
    return torch.tensor(regions_of(image, 1 + image % 5)).half()


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ragged")
    tsv = folder / "features.tsv"
    tsv.write_text("".join(tsv_line(key, regions(key).numpy()) for key in range(IMAGES)))
    records = [flat(key, f"What is {key % 7}?", image=key % IMAGES) for key in range(61)]
    files = write(folder / "a.json", records[:60]), write(folder / "b.json", records[60:])
    prepare(*files, tsv, folder / "dataset")
    return Dataset(folder / "dataset")


@pytest.mark.parametrize("resident_bytes", [0, 1, 200, 10**9])
@pytest.mark.parametrize("padded", [False, True])
def test_each_question_gets_its_own_regions(ragged, resident_bytes, padded):
    loader = loader_of(ragged, DEVICE, resident_bytes)
    batches = epoch_batches(loader.split, np.arange(60), Recipe(batch_size=8), 0, 0)
    shapes = fixed_shapes(loader.split, batches) if padded else None
    # All are held at once, so a buffer that was reused too early would show.
    for rows, batch in list(zip(batches, loader.batches(batches, shapes), strict=True)):
        assert batch.fixed_shape == (padded and len(rows) == 8)
        assert batch.features.isfinite().all()
        for row, image in zip(rows, batch.image_index, strict=True):
            found = batch.features[image, : batch.region_counts[image]]
            assert torch.equal(found.cpu(), regions(int(row) % IMAGES))


def test_a_batch_that_overflows_keeps_shapes_of_its_own(ragged):
    loader, rows = loader_of(ragged), np.arange(8)
    shapes = fixed_shapes(loader.split, [rows])
    assert loader.batch(rows, shapes).fixed_shape
    for tight in (shapes._replace(images=7), shapes._replace(tree=[1] * len(shapes.tree))):
        assert not loader.batch(rows, tight).fixed_shape


@pytest.mark.parametrize("grouped", [False, True])
def test_an_epoch_has_every_question_once(ragged, grouped):
    split, recipe = ragged.split("train"), Recipe(batch_size=10, group_by_image=grouped)
    first, second = (epoch_batches(split, np.arange(60), recipe, 0, epoch) for epoch in (0, 1))
    assert sorted(np.concatenate(first)) == list(range(60))
    assert not np.array_equal(first, second)
    assert all(len(set(split.image[rows])) == 2 for rows in first) == grouped


class FullStore(FeatureStore):
    """The shape of all of COCO's features."""

    def __init__(self):
        self.width, self.region_counts = 2048, np.full(123_287, 36)
        self.first_rows = 36 * np.arange(123_287)
        self.values = np.broadcast_to(np.float16(0), (123_287 * 36, 2048))


@pytest.mark.parametrize(("card_gib", "all_resident"), [(8, False), (24, True), (80, True)])
def test_the_memory_plan_fits_the_card(monkeypatch, card_gib, all_resident):
    # The driver and its context take about this much.
    free = int((card_gib - 0.8) * 2**30)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, card_gib << 30))
    method = METHODS["mscd"]
    words = [str(word) for word in range(20_000)]
    with torch.device("meta"):
        model = method(method.recipe_type(), Vocabulary(words, words[:3129], ["a"]), 2048)
    plan = plan_memory(model, FullStore(), Hardware(torch.device("cuda"), "bf16"))
    assert plan.resident_bytes + plan.model_bytes + plan.reserve_bytes <= free
    assert plan.resident_bytes > 3e9
    assert (plan.resident_bytes == plan.store_bytes) == all_resident
    assert "18.2 GB" in str(plan) or not all_resident
