"""Sweeps over the papers' tables."""

import json

import pytest

from tests.samples import fails, run
from vqafast.methods import METHODS
from vqafast.sweeps.sweep import sweep
from vqafast.sweeps.tables import TABLES, Row

SMALL = {"epochs": 1, "batch_size": 128, "hidden": 8, "embedding_width": 8}
FLAGS = "--set", *(f"{key}={value}" for key, value in SMALL.items())


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/checkpoint.*")}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("sweeps")


@pytest.mark.parametrize("table", TABLES)
def test_each_table_ends_in_a_report(scenes, out, table):
    made = sweep(table, scenes, out, **SMALL)
    assert [line.name for line in made.table.lines if line.seeds] == list(TABLES[table])
    assert made.page == out / table / "report.html"
    assert all(name in made.page.read_text() for name in TABLES[table])


def test_the_tables_have_every_method_and_only_settings_that_matter():
    assert {row.method for row in TABLES["methods"].values()} == set(METHODS)
    assert len({str(row) for row in TABLES["dcce-table4"].values()}) == 9
    for rows in TABLES.values():
        for method, settings in rows.values():
            defaults = METHODS[method].recipe_type()
            assert all(getattr(defaults, key) != value for key, value in settings.items())


def test_a_sweep_trains_only_what_is_missing(scenes, tmp_path, capsys):
    run("sweep", "dcce-table4", scenes, "--out", tmp_path, "--only", "S tie, D off", *FLAGS)
    first = written(tmp_path)
    run("sweep", "dcce-table5", scenes, "--out", tmp_path, "--seeds", 0, 1, *FLAGS)
    assert len(first) == 1
    assert first.items() < (second := written(tmp_path)).items()
    assert len(second) == 6
    config = json.loads((tmp_path / "runs/dcce,distribution=off/seed-1/config.json").read_text())
    assert (config["seed"], config["recipe"]["shortcut"]) == (1, "tie")

    (tmp_path / "runs/dcce,shortcut=off/seed-0/metrics.json").unlink()
    again = sweep("dcce-table5", scenes, tmp_path, **SMALL)
    assert written(tmp_path) == second
    assert [line.seeds for line in again.table.lines[3:]] == [1, 1, 1]
    arguments = "sweep", "dcce-table5", scenes, "--out", tmp_path, *FLAGS, "--epochs", 2
    assert "epochs = 1, not 2" in fails(capsys, *arguments)


def test_a_row_of_ones_own(scenes, tmp_path):
    own = {"wide": Row("updn", {"hidden": 12})}
    made = sweep("methods", scenes, tmp_path, only=["updn"], add=own, **SMALL)
    assert made.table.lines[-1].name == "wide"
    assert "hidden&nbsp;=&nbsp;12" in made.page.read_text()


def test_a_table_on_the_other_backbone(scenes, tmp_path):
    encoder = "--backbone", "skip-thoughts", "--set", "encoder_width=8", "word_attention_width=4"
    run("sweep", "dcce-table5", scenes, "--out", tmp_path, *encoder, *FLAGS[1:])
    configs = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/*/config.json")]
    assert [config["recipe"]["backbone"] for config in configs] == 3 * ["skip-thoughts"]


def test_faults_are_found_before_any_training(scenes, tmp_path, capsys):
    def refusal(table, *arguments):
        return fails(capsys, "sweep", table, scenes, "--out", tmp_path / "out", *arguments)

    assert "choose one of methods" in refusal("table9")
    assert "has no row lxmert" in refusal("methods", "--only", "lxmert")
    assert "row 'lxmert': unknown method" in refusal("methods", "--add", "lxmert")
    assert "unknown key 'scale'" in refusal("methods", "--set", "scale=8")
    assert "differ in kl_weight" in refusal("mscd-table2", "--set", "kl_weight=0.05")
    assert "differ in shortcut" in refusal(
        "dcce-table4", "--only", "S tie, D tie", "--set", "shortcut=off"
    )
    assert not (tmp_path / "out").exists()
