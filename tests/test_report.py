"""Reports: their figures, their page, and that users' text stays text."""

import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from tests.samples import fails, flat, run, write, write_tsv
from vqafast.data.dataset import Dataset
from vqafast.data.prepare import prepare
from vqafast.evaluation.evaluate import evaluate
from vqafast.evaluation.score import score
from vqafast.reporting.escaping import latex_text
from vqafast.reporting.intervals import paired_interval, student_quantile
from vqafast.reporting.priors import distributions
from vqafast.reporting.report import report
from vqafast.training.seeds import train_seeds
from vqafast.training.train import train

SMALL = {"epochs": 2, "batch_size": 64, "hidden": 16, "embedding_width": 8}
MARKUP = "<script>alert(1)</script> | **b** [x](y) \"' &amp; $\\input{a}%"
FORMULA = "=1+1"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def dataset_of(folder, train_answers, test_answers, **fields):
    """Questions of one type, each about an image of its own."""
    fields = {"question_type": "what"} | fields
    records = [
        flat(key, answer=answer, image=key, **fields)
        for key, answer in enumerate([*test_answers, *train_answers])
    ]
    prepare(
        write(folder / "train.json", records[len(test_answers) :]),
        write(folder / "test.json", records[: len(test_answers)]),
        write_tsv(folder / "features.tsv", range(len(records))),
        folder / "dataset",
    )
    return folder / "dataset"


def answering(folder, dataset, answers, method="updn"):
    """A run as version 0.1 wrote them, with these test answers."""
    folder.mkdir(parents=True)
    results = [{"question_id": key, "answer": answer} for key, answer in enumerate(answers)]
    accuracy = score(dataset.parent / "test.json", write(folder / "results.json", results))
    write(folder / "metrics.json", {"evaluator": "2021", "test": accuracy})
    write(folder / "config.json", {"method": method, "dataset": str(dataset), "seed": 0})
    write(folder / "losses.json", [{"total": 2.0}, {"total": 1.0}])
    return folder


@pytest.fixture
def pets(tmp_path):
    """The one eel is too rare to be the inverted prior."""
    training = 100 * ["cat"] + 50 * ["dog"] + 10 * ["owl"] + ["eel"]
    return dataset_of(tmp_path, training, ["cat", "dog", "dog", "owl", "owl", "owl", "owl", "yak"])


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    train_seeds(scenes, "mscd", folder / "mscd", [0, 1], **SMALL)
    train(scenes, "updn", folder / "updn", test_each_epoch=True, **SMALL)
    return folder


def test_the_table_has_the_runs_own_figures(trained, tmp_path, capsys):
    run("report", trained, "--out", tmp_path)
    *trivial, updn, mscd = read_csv(tmp_path / "table.csv")
    assert [line["Run"] for line in trivial] == ["prior", "second of the prior", "inverted prior"]
    assert (updn["Run"], updn["All sd"], updn["Gain over updn"]) == ("updn", "", "")
    seeds = [json.loads(path.read_text()) for path in trained.glob("mscd/*/metrics.json")]
    for title, values in {
        "All": [seed["test"]["overall"] for seed in seeds],
        "Yes/No": [seed["test"]["perAnswerType"]["yes/no"] for seed in seeds],
        "Validation": [seed["validation"]["overall"] for seed in seeds],
    }.items():
        assert float(mscd[title]) == pytest.approx(np.mean(values), abs=0.006)
        assert float(mscd[f"{title} sd"]) == pytest.approx(np.std(values, ddof=1), abs=0.006)
    gain = float(mscd["All"]) - float(updn["All"])
    assert float(mscd["Gain over updn"]) == pytest.approx(gain, abs=0.02)
    assert (tmp_path / "table.md").read_text().startswith("| Run | All | Yes/No | Number | Other |")
    shown = f"{mscd['All']} ± {mscd['All sd']}"
    assert shown in capsys.readouterr().out
    assert shown in Page((tmp_path / "report.html").read_text()).texts
    assert shown.replace("±", r"$\pm$") in (tmp_path / "table.tex").read_text()


def test_scoring_the_test_split_each_epoch_is_labelled(trained, tmp_path):
    for name, watched in [("updn", True), ("mscd", False)]:
        made = report(trained / name, tmp_path / name)
        for text in (made.page.read_text(), made.table.markdown(), made.table.latex()):
            assert (f"{name} †" in text) == ("after each epoch" in text) == watched
        assert made.table.csv().endswith("yes\n" if watched else "no\n")


def test_an_evaluation_elsewhere_is_a_row(trained, scenes, tmp_path):
    evaluate(trained / "updn", scenes, out=tmp_path / "again", evaluator="2017")
    *_, first, again = report([trained / "updn", tmp_path / "again"]).table.lines
    assert (again.test, again.gain) == (first.test, (0, 0, 0))


def test_trivial_answerers_and_distributions_come_from_the_training_split(pets, tmp_path):
    made = report(answering(tmp_path / "run", pets, 6 * ["Dog"] + 2 * ["emu"]))
    assert [line.test[0].mean for line in made.table.lines] == [12.5, 25, 50, 25]
    data, predictions = Dataset(pets), {"run": made.comparison.rows["run"].answers}
    (found,) = distributions(data.vocabulary, data.split("train"), data.split("test"), predictions)
    assert found.answers == ["cat", "dog", "owl", "eel"]
    assert dict(found.shares) == {
        "train": pytest.approx([100 / 161, 50 / 161, 10 / 161, 1 / 161]),
        "test": [1 / 8, 2 / 8, 4 / 8, 0],
        "run": [0, 6 / 8, 0, 0],
    }


def test_corrections_are_counted_against_the_baseline(pets, tmp_path):
    answering(tmp_path / "runs/a", pets, ["x", "dog", "dog", "owl", "x", "x", "x", "x"], "dcce")
    answering(tmp_path / "runs/b", pets, ["cat", "x", "x", "owl", "owl", "owl", "owl", "x"], "mscd")
    answering(
        tmp_path / "runs/plain", pets, ["cat", "cat", "cat", "cat", "cat", "cat", "owl", "cat"]
    )
    made = report(tmp_path / "runs", tmp_path / "page.html", questions=tmp_path / "all.csv")
    assert made.comparison.corrected("a") == [1, 2, 3]
    assert made.comparison.corrected("b", but_not="a") == [4, 5]
    page = made.page.read_text()
    assert "corrects 3 and breaks 2" in page
    assert "<th>only b</th><td>2</td>" in page
    assert "<th>both</th><td>1</td>" in page
    line = read_csv(tmp_path / "all.csv")[4]
    assert (line["humans"], line["a answer"], line["b accuracy"]) == ("owl (1)", "x", "100.00")
    other = report(tmp_path / "runs", baseline=tmp_path / "runs/b")
    assert other.comparison.corrected("plain") == []


def test_users_text_stays_text(tmp_path):
    fields = {"question": FORMULA + MARKUP, "answer_type": MARKUP, "question_type": "<i>"}
    dataset = dataset_of(tmp_path, [MARKUP, "x"], [MARKUP, FORMULA], **fields)
    rows = {
        MARKUP: answering(tmp_path / "a", dataset, ["x", "<b>"]),
        FORMULA + "\n\x1b[2J": answering(tmp_path / "b", dataset, [MARKUP, FORMULA]),
    }
    made = report(rows, tmp_path / "out", title=MARKUP, questions=tmp_path / "all.csv")

    page = Page(made.page.read_text())
    assert page.tags.isdisjoint({"script", "link", "img", "iframe"})
    assert {MARKUP, FORMULA + MARKUP, "<b>", "<i> "} <= set(page.texts)
    assert "\x1b" not in "".join(page.texts)
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert all(link.startswith(("#", "data:text/plain")) for link in links)

    rendered = Page(MarkdownIt().enable("table").render(made.table.markdown()))
    assert rendered.tags == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert rendered.texts.count(MARKUP) == 2

    for path in (tmp_path / "out/table.csv", tmp_path / "all.csv"):
        cells = [cell for line in read_csv(path) for pair in line.items() for cell in pair]
        assert not any(cell.startswith("=") for cell in cells)
        assert any(cell.startswith(f"'{FORMULA}") for cell in cells)

    assert r"\input" not in made.table.latex()
    assert latex_text(r"[a_b] 5% \x{^} a--b") == (
        r"{[}a\_b] 5\% \textbackslash{}x\{\textasciicircum{}\} a-{}-b"
    )


def test_rows_with_one_name_are_told_apart(pets, tmp_path):
    runs = [answering(tmp_path / name / "run", pets, 8 * ["cat"]) for name in "ab"]
    assert [line.name for line in report(runs).table.lines[3:]] == ["a/run", "b/run"]


def test_a_folders_runs_are_in_numerical_order(pets, tmp_path):
    for name in ("width-128", "width-64"):
        answering(tmp_path / "runs" / name, pets, 8 * ["cat"])
    assert list(report(tmp_path / "runs").comparison.rows) == ["width-64", "width-128"]


def test_seeds_may_differ_only_in_settings_that_one_predates(trained, tmp_path, capsys):
    path = shutil.copytree(trained / "mscd", tmp_path / "mscd") / "seed-1/config.json"
    config = json.loads(path.read_text())
    del config["recipe"]["noise"]
    write(path, config)
    assert report(tmp_path / "mscd").table.lines[-1].seeds == 2
    config["recipe"]["noise"] = 0.5
    write(path, config)
    assert "seed-1 differ" in fails(capsys, "report", tmp_path / "mscd", "--out", tmp_path / "out")


def test_what_cannot_be_compared_is_refused(pets, tmp_path, capsys):
    def refusal(*arguments):
        return fails(capsys, "report", *arguments, "--out", tmp_path / "out")

    good = answering(tmp_path / "good", pets, 8 * ["cat"])
    for name, size, cause in [("same ids", 8, "tested on other data"), ("fewer", 7, "other quest")]:
        (tmp_path / name).mkdir()
        other = dataset_of(tmp_path / name, ["cat"], size * ["cat"])
        assert cause in refusal(good, answering(tmp_path / name / "run", other, size * ["cat"]))
    answering(tmp_path / "seeds/seed-0", pets, 8 * ["cat"])
    second = answering(tmp_path / "seeds/seed-1", pets, 8 * ["cat"], "dcce")
    assert "seed-1 differ" in refusal(tmp_path / "seeds")
    (second / "metrics.json").unlink()
    assert "seed-1 has no metrics.json" in refusal(tmp_path / "seeds")
    assert "is not a run" in refusal(pets)
    assert "none of the rows: good" in refusal(good, "--baseline", "bad")
    moved = shutil.move(pets, tmp_path / "moved")
    assert "--dataset" in refusal(good)
    assert not (tmp_path / "out").exists()

    run("report", good, "--dataset", moved, "--out", tmp_path / "out")
    assert "already exists" in refusal(good, "--dataset", moved)
    run("report", good, "--dataset", moved, "--out", tmp_path / "out", "--overwrite")


@pytest.mark.parametrize(
    ("freedom", "expected"), [(1, 12.706), (2, 4.303), (10, 2.228), (100_000, 1.960)]
)
def test_student_quantiles(freedom, expected):
    assert student_quantile(freedom) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("seeds", "seed_spread"), [(1, 0.0), (3, 0.05)])
def test_the_interval_covers_the_true_gain(seeds, seed_spread):
    """Though questions are hard for both rows, a gain is an image's, and a seed shifts a run."""
    random, images, trials = np.random.default_rng(0), np.arange(400) // 8, 600
    covered = 0
    for _ in range(trials):
        hardness = random.normal(0, 1, 400)
        first, second = hardness + random.normal(0, seed_spread, (2, seeds, 1))
        gains = 0.05 + random.normal(0, 0.1, 50)[images] + random.normal(0, 0.1, 400)
        interval = paired_interval(second + gains, first, images)
        covered += interval.low < 5 < interval.high
    assert covered / trials == pytest.approx(0.95, abs=0.025)
