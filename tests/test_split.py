"""Changing-priors splits, and splits by a list of ids."""

import json

import pytest

from tests.samples import fails, flat, run, write, write_tsv
from vqafast.data.changing_priors import split
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.data.summary import mean_shift

ANSWERS = {"Is it a": ["yes", "no"] * 50, "What color is": ["red"] * 50 + ["blue", "tan"] * 20}
RECORDS = [
    flat(f"{opening}{key}", f"{opening} {key // 4}?", answer, image=key % 2)
    for opening, answers in ANSWERS.items()
    for key, answer in enumerate([*answers, "rare"])
]


@pytest.fixture
def pool(tmp_path):
    return write(tmp_path / "all.json", RECORDS)


def sides(folder):
    return [json.loads((folder / f"{name}.json").read_text()) for name in ("train", "test")]


def test_the_priors_change_and_nothing_is_lost_or_leaked(tmp_path, pool):
    made = split(pool, tmp_path / "cp")
    train, test = sides(tmp_path / "cp")
    assert sorted(row["question_id"] for row in train + test) == sorted(r["qid"] for r in RECORDS)
    assert len(test) / len(RECORDS) == pytest.approx(0.33, abs=0.02)
    assert all(one.training_answer != one.test_answer for one in made.prior_shifts)
    assert mean_shift(made.prior_shifts) > 0.5

    features = write_tsv(tmp_path / "f.tsv", [0, 1])
    summary = prepare(
        tmp_path / "cp/train.json", tmp_path / "cp/test.json", features, tmp_path / "d"
    )
    assert summary.prior_shifts == made.prior_shifts
    assert (summary.repeated_in_test, summary.alike_in_test) == (0, 0)
    assert summary.answerable_test_questions == 1


def test_the_seed_decides(tmp_path, pool, capsys):
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        run("split", pool, "--out", tmp_path / name, "--seed", seed)
    assert sides(tmp_path / "a") == sides(tmp_path / "b") != sides(tmp_path / "c")
    assert "what color is" in capsys.readouterr().out


def test_too_few_questions(tmp_path, capsys):
    pool = write(tmp_path / "all.json", [flat(1)])
    assert "too few questions" in fails(capsys, "split", pool, "--out", tmp_path / "cp")
    assert not (tmp_path / "cp").exists()


@pytest.fixture
def resplit(tmp_path):
    files = [write(tmp_path / f"{n}.json", [flat(key) for key in (n, n + 1)]) for n in (1, 3)]
    features = write_tsv(tmp_path / "f.tsv", [1])
    return lambda ids, *between: [
        *("prepare", "--train", files[0], *between, files[1], "--features", features),
        *("--test-ids", write(tmp_path / "ids.json", ids), "--out", tmp_path / "out"),
    ]


@pytest.mark.parametrize("between", [[], ["--test"]])
def test_listed_ids_become_the_test_split(tmp_path, resplit, between):
    run(*resplit({"4": "other", "1": "number"}, *between))
    dataset = Dataset(tmp_path / "out")
    assert (dataset.question_ids("train"), dataset.question_ids("test")) == ([2, 3], [1, 4])


def test_a_list_must_fit_the_questions(resplit, capsys):
    assert "1 ids are of no question (ids 9)" in fails(capsys, *resplit([1, 9]))
    assert "lists every question" in fails(capsys, *resplit([1, 2, 3, 4]))
