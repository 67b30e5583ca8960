"""The official accuracy and the `score` command."""

import json

import pytest

from tests.samples import annotation, fails, flat, run, write
from vqafast.data.normalise import normalise
from vqafast.errors import VqaError
from vqafast.evaluation.score import score


@pytest.mark.parametrize("evaluator", ["2021", "2017"])
def test_matches_the_official_evaluators_question_by_question(shared, capsys, evaluator):
    run(
        "score",
        "--annotations",
        shared / "data/vqacp2_excerpt/vqacp_v2_test_annotations.json",
        "--results",
        shared / "golden/metric_results.json",
        "--evaluator",
        evaluator,
        "--per-question",
    )
    expected = json.loads((shared / "golden/metric_expected.json").read_text())[evaluator]
    assert json.loads(capsys.readouterr().out) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    {
        "t-shirt": "t shirt",
        "t-shirt - red": "tshirt red",
        "1,000 t-shirts": "1000 tshirts",
        "red,white": "red white",
        "3.5": "3.5",
        "10:30": "10:30",
        "5.": "5",
        "a.m.": "am",
        "x" + "." * 34: "x..",
        "The Two Dogs": "2 dogs",
        "twenty-one": "twenty 1",
        "dont": "don't",
        "Im": "im",
        "1/2": "1 2",
        "a": "",
        "x.٣": "x٣",
    }.items(),
)
def test_normalise(given, expected):
    assert normalise(given) == expected


def score_one(folder, humans, prediction, evaluator):
    annotations = write(folder / "annotations.json", [annotation(1, humans)])
    results = write(folder / "results.json", [{"question_id": 1, "answer": prediction}])
    return score(annotations, results, evaluator=evaluator)["overall"]


@pytest.mark.parametrize(
    ("humans", "prediction", "in_2021", "in_2017"),
    [
        (["yes"] * 10, "Yes", 0, 100),
        (["t-shirt"] * 10, "t-shirt", 100, 0),
        (["none"] + ["1"] * 9, "none", 30, 0),
        (["none"] * 3 + ["0"] + ["1"] * 6, "0", 100, 30),
        (["t-shirt"] * 4 + ["top"] * 6, "t shirt", 100, 100),
        (["a"] * 3 + ["b"] * 7, "", 90, 0),
        (["cat"] * 2 + ["dog"] * 2, "cat", 50, 50),
        (["X-Ray"], "x ray", 100, 100),
        (["cat", "The dog", "cow"], "Dog", 100, 100),
        (["cat"], "dog", 0, 0),
    ],
)
def test_one_question(tmp_path, humans, prediction, in_2021, in_2017):
    assert score_one(tmp_path, humans, prediction, "2021") == in_2021
    assert score_one(tmp_path, humans, prediction, "2017") == in_2017


def test_an_exact_tie_rounds_up_and_types_merge_across_spellings(tmp_path):
    types = ["CLOSED"] * 30 + ["CLOSED ", "closed"]
    annotations = write(
        tmp_path / "a.json", [flat(n, answer_type=name) for n, name in enumerate(types)]
    )
    answers = [{"question_id": str(n), "answer": "cat" if n < 13 else "dog"} for n in range(32)]
    accuracy = score(annotations, write(tmp_path / "r.json", answers))
    assert accuracy == {"overall": 40.63, "perAnswerType": {"CLOSED": 40.63}, "perQuestionType": {}}


def test_types_are_printed_as_text(tmp_path, capsys):
    annotations = write(tmp_path / "a.json", [flat(1, answer_type="[/bold]")])
    run(
        "score",
        "--annotations",
        annotations,
        "--results",
        write(tmp_path / "r.json", [{"question_id": 1, "answer": "cat"}]),
    )
    assert "[/bold]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([1], "1 annotated questions are missing (ids 2)"),
        ([1, 2, 9], "unknown questions (ids 9)"),
        ([1, 2, 2], "repeated (ids 2)"),
    ],
)
def test_results_must_answer_each_question_once(tmp_path, capsys, ids, message):
    annotations = write(tmp_path / "a.json", [flat(1), flat(2)])
    results = write(tmp_path / "r.json", [{"question_id": key, "answer": "cat"} for key in ids])
    assert message in fails(capsys, "score", "--annotations", annotations, "--results", results)


@pytest.mark.parametrize(
    "results",
    [
        "Results\r\n\r\nQuestion ID;Answer\r\n8;\r\n07;2\r\n",
        '{"questionId": "07", "prediction": "two"}\n{"questionId": "8", "prediction": ""}',
        '{"07": 2, "8": "dog"}',
        '[{"question_id": 7, "answer": 2}, {"question_id": 8.0, "answer": "dog"}]',
        '[{"image": "2.jpg", "answer": "dog"}, {"image": "1.jpg", "answer": "2"}]',
    ],
)
def test_results_in_other_shapes(tmp_path, results):
    annotations = write(tmp_path / "a.json", [flat("07", answer=2), flat(8, image=2)])
    (tmp_path / "results").write_text(results, "utf-8-sig", newline="")
    assert score(annotations, tmp_path / "results", per_question=True)["perQuestion"] == {
        "07": 100,
        "8": 0,
    }


def test_a_copy_of_the_truth_is_not_taken_for_the_prediction(tmp_path):
    annotations = write(tmp_path / "a.json", [flat(1)])
    results = write(tmp_path / "r.json", [flat(1, prediction="dog")])
    with pytest.raises(VqaError, match="answer, prediction could each be the model's answer"):
        score(annotations, results)
    assert score(annotations, results, results_columns={"answer": "prediction"})["overall"] == 0


def test_unanswered_questions_leave_the_mean_only_on_request(tmp_path):
    annotations = write(tmp_path / "a.json", [flat(1), flat(2, answer="")])
    results = write(tmp_path / "r.json", [flat(1), flat(2)])
    with pytest.raises(VqaError, match=r"1 questions have no answers \(ids 2\)"):
        score(annotations, results)
    assert score(annotations, results, drop_incomplete=True)["overall"] == 100


def test_every_count_of_annotators_at_once(tmp_path):
    counts = range(4, 101)
    rows = [annotation(count, ["cat"] + ["dog"] * (count - 1)) for count in counts]
    results = write(tmp_path / "r.json", [flat(count) for count in counts])
    expected = sum(100 * (count - 1) / (3 * count) for count in counts) / len(counts)
    assert score(write(tmp_path / "a.json", rows), results)["overall"] == round(expected, 2)


def test_listed_questions_alone_are_scored(tmp_path):
    annotations = [write(tmp_path / f"{n}.json", [flat(n), flat(n + 1)]) for n in (1, 3)]
    results = write(tmp_path / "r.json", [flat(2), flat(3, answer="dog")])
    assert score(annotations, results, test_ids=write(tmp_path / "i.json", [2, 3]))["overall"] == 50
