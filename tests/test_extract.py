"""Pictures to features, through an untrained network so that nothing is downloaded."""

import h5py
import numpy as np
import pytest

from tests.samples import fails, run

timm = pytest.importorskip("timm")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture(autouse=True)
def untrained(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **options: create(name, **options)
    )


def test_every_kind_of_picture_gives_the_same_grid(tmp_path):
    grey = np.random.default_rng(0).integers(0, 256, (50, 80), np.uint8)
    (tmp_path / "sub").mkdir()
    Image.fromarray(grey).save(tmp_path / "grey.png")
    Image.fromarray(grey).convert("RGBA").save(tmp_path / "sub" / "colour.PNG")
    Image.fromarray(grey.astype(np.uint16) * 256).save(tmp_path / "deep.tif")
    upright = Image.Exif()
    upright[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=upright)
    (tmp_path / "notes.txt").write_text("not a picture")
    run("extract", tmp_path, "--out", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["image_ids"].asstr()) == [
            "deep.tif",
            "grey.png",
            "sub/colour.PNG",
            "turned.png",
        ]
        features = file["image_features"][:]
    assert features.shape == (4, 36, 2048) and features.any()
    np.testing.assert_allclose(features, features[[1] * 4], atol=1e-3 * features.max())


def test_a_broken_picture_is_named_and_nothing_is_written(tmp_path, capsys):
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8")
    assert "broken.jpg cannot be read" in fails(
        capsys, "extract", tmp_path, "--out", tmp_path / "out.h5"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["broken.jpg"]


def test_names_that_questions_cannot_tell_apart(tmp_path, capsys):
    for name in ("a.jpg", "a.png"):
        (tmp_path / name).touch()
    assert "could not tell a.jpg from a.png" in fails(
        capsys, "extract", tmp_path, "--out", tmp_path / "out.h5"
    )
