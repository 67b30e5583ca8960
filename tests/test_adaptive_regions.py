"""Images with different numbers of regions, from their file to a trained model."""

import numpy as np
import pytest
import torch

from tests.samples import flat, loader_of, tsv_line, write
from vqafast.checkpoint import load_checkpoint
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.training.train import train

IMAGES, KINDS = 160, 4
SETTINGS = {"epochs": 8, "batch_size": 16, "hidden": 32, "embedding_width": 8, "device": "cpu"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """One of an image's 2 to 12 regions shows the answer, and the others are noise."""
    folder, generator = tmp_path_factory.mktemp("adaptive"), np.random.default_rng(0)
    with (folder / "adaptive.tsv").open("w") as file:
        for image in range(IMAGES):
            regions = generator.random((generator.integers(2, 13), 16))
            regions[generator.integers(len(regions)), [image % KINDS, KINDS]] = 6
            file.write(tsv_line(image, regions))
    records = [flat(image, answer=f"kind{image % KINDS}", image=image) for image in range(IMAGES)]
    files = write(folder / "a.json", records[40:]), write(folder / "b.json", records[:40])
    prepare(*files, folder / "adaptive.tsv", folder / "dataset")
    return Dataset(folder / "dataset")


@pytest.mark.parametrize("fused", [True, False])
def test_the_model_learns_and_padding_has_no_effect(dataset, tmp_path, fused):
    run = train(dataset.folder, "updn", tmp_path, fused=fused, learning_rate=0.02, **SETTINGS)
    assert run.metrics["test"]["overall"] >= 90

    model, loader = load_checkpoint(tmp_path)[0].eval(), loader_of(dataset)
    batch = loader.batch(np.arange(16)).in_dtype(torch.float32)
    is_padding = torch.arange(batch.features.shape[1]) >= batch.region_counts[:, None]
    assert is_padding.any()
    alone = [
        model.scores(loader.batch(np.array([row])).in_dtype(torch.float32)) for row in range(16)
    ]

    def scores_and_gradient(padding):
        features = torch.where(is_padding[..., None], padding, batch.features)
        scores = model.scores(batch._replace(features=features))
        weights = [weight for weight in model.backbone.parameters() if weight.requires_grad]
        gradients = torch.autograd.grad(scores.square().sum(), weights)
        return scores, gradients

    repeated, loud = scores_and_gradient(batch.features), scores_and_gradient(torch.tensor(50.0))
    torch.testing.assert_close(repeated[0], torch.cat(alone), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(loud, repeated)
