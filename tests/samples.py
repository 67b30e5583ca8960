"""Small files in the layouts that users have."""

import base64
import json

import h5py
import numpy as np
import pytest
import torch

from vqafast.cli.main import main
from vqafast.data.features.supply import FeatureSupply
from vqafast.data.loader import BatchLoader


def write(path, value):
    path.write_text(json.dumps(value))
    return path


def tsv_line(image_id, regions):
    boxes = np.ones((len(regions), 4), "<f4")
    encoded = [
        base64.b64encode(array.astype("<f4").tobytes()).decode() for array in (boxes, regions)
    ]
    return "\t".join([str(image_id), "640", "480", str(len(regions)), *encoded]) + "\r\n"


def regions_of(image_id, count=3, width=8):
    return np.random.default_rng(image_id).random((count, width), np.float32)


def write_tsv(path, image_ids, **shape):
    path.write_text(
        "".join(tsv_line(key, regions_of(key, **shape)) for key in image_ids), newline=""
    )
    return path


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def annotation(question_id, answers, question_type="what", answer_type="other", image_id=1):
    return {
        "question_id": question_id,
        "image_id": image_id,
        "question_type": question_type,
        "answer_type": answer_type,
        "multiple_choice_answer": answers[0],
        "answers": [
            {"answer": answer, "answer_id": index} for index, answer in enumerate(answers, 1)
        ],
    }


def flat(question_id, question="What is it?", answer="cat", image=1, **more):
    return {
        "qid": question_id,
        "image_name": f"{image}.jpg",
        "question": question,
        "answer": answer,
        **more,
    }


def loader_of(dataset, device="cpu", resident_bytes=0):
    supply = FeatureSupply(dataset.features, torch.device(device), resident_bytes)
    return BatchLoader(supply, dataset.split("train"))


def run(*arguments):
    main([str(argument) for argument in arguments])


def fails(capsys, *arguments):
    """The one-line message of a command that must end with status 1."""
    with pytest.raises(SystemExit) as stop:
        run(*arguments)
    assert stop.value.code == 1
    message = capsys.readouterr().err.strip().splitlines()[-1]
    assert message.startswith("error: ")
    return message
