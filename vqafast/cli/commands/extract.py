"""`vqafast extract`."""

from pathlib import Path

from vqafast.cli.app import app


@app.command(sort_key=1)
def extract(
    images: Path, /, *, out: Path, model: str = "resnet50.a1_in1k", device: str = "auto"
) -> None:
    """Turn a folder of pictures into 36 x 2048 features.

    Args:
        images: The folder; subfolders are included.
        out: The HDF5 file to write.
        model: A timm convolutional network.
        device: auto, cpu, cuda or cuda:N.
    """
    from vqafast.data.extract import extract as run_extract

    count = run_extract(images, out, model=model, device=device)
    print(f"Wrote the features of {count:,} pictures to {out}")
