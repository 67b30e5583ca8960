"""Generated files in the official layouts, at any size."""

import json

import numpy as np
import pybase64

V2_QUESTIONS, V2_IMAGES, CP_TEST_SHARE = 658_111, 123_287, 0.3342
_WORDS, _ANSWERS, _TYPES = 20_000, 250_000, 65


def _zipf(generator, count, shape):
    """Ranks below `count`, whose chances fall as words' do."""
    return (count ** generator.random(shape)).astype(int) - 1


def write_questions(folder, count):
    """VQA-CP's four files and a results file. Unlike VQA's, nearly every question is distinct."""
    generator = np.random.default_rng(0)
    images = generator.integers(V2_IMAGES * count // V2_QUESTIONS, size=count).tolist()
    words, types = _zipf(generator, _WORDS, (count, 5)), _zipf(generator, _TYPES + 1, count)
    answers = _zipf(generator, _ANSWERS, (count, 10))
    answers = np.where(generator.random((count, 10)) < 0.7, answers[:, :1] % 5000, answers)

    def question(key):
        text = " ".join(f"w{word}" for word in words[key].tolist())
        return {"question": f"Type{types[key]} is {text}?"}

    def annotation(key):
        given = [f"answer {answer}" for answer in answers[key].tolist()]
        return {
            "question_type": f"type{types[key]} is",
            "answer_type": ("yes/no", "number", "other")[key % 3],
            "multiple_choice_answer": f"answer {answers[key, 0] % 5000}",
            "answers": [
                {"answer": answer, "answer_confidence": "yes", "answer_id": number}
                for number, answer in enumerate(given, 1)
            ],
        }

    def write(name, keys, fields):
        with (folder / name).open("w") as file:
            for key in keys:
                record = {"question_id": key, "image_id": images[key], **fields(key)}
                file.write(("[" if key == keys[0] else ", ") + json.dumps(record))
            file.write("]")

    tested = round(CP_TEST_SHARE * count)
    for name, keys in {"test": range(tested), "train": range(tested, count)}.items():
        write(f"{name}_questions.json", keys, question)
        write(f"{name}_annotations.json", keys, annotation)
    results = [{"question_id": key, "answer": f"answer {answers[key, 1]}"} for key in range(tested)]
    (folder / "results.json").write_text(json.dumps(results))
    write_tsv(folder / "small.tsv", max(images) + 1, regions=1, width=8)


def write_tsv(path, images, regions=36, width=2048):
    generator = np.random.default_rng(0)
    boxes = pybase64.b64encode(generator.random((regions, 4), np.float32))
    features = [
        pybase64.b64encode(abs(generator.standard_normal((regions, width), np.float32)))
        for _ in range(64)
    ]
    with path.open("wb") as file:
        for image in range(images):
            file.write(b"%d\t640\t480\t%d\t%b\t" % (image, regions, boxes))
            file.write(features[image % len(features)] + b"\r\n")
