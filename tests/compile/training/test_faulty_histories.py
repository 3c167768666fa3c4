"""Faults in a history, or in one fit, that must not decide a run unseen."""

from dataclasses import replace

import numpy as np
import pytest

from millside.errors import MillsideError
from millside_compile.tables import Table
from millside_compile.training.dataset import load_dataset
from millside_compile.training.registry import MODELS
from millside_compile.training.summary import findings, verdict
from millside_compile.training.train import compare, train
from tests.compile.training.histories import FEW, changed, curved, run, save, shipped


def test_overlapping_exports_put_no_training_row_among_the_test_rows(tmp_path):
    table = curved(300)
    files = [save(table.take(slice(*span)), tmp_path / f"{span[0]}.csv") for span in [(0, 280), (100, 300)]]
    dataset = load_dataset(files, None, FEW)
    assert dataset.measured == pytest.approx(table.columns["y"])
    assert "Left out 180 rows that are copies of earlier rows." in dataset.notes


def test_rows_that_are_equal_by_chance_all_stay():
    a, y = np.random.default_rng(0).integers(8, size=(2, 5000)).astype(float)
    assert load_dataset(Table({"a": a, "y": y}), None, FEW).table.rows == 5000


def test_one_faulty_input_in_a_later_row_does_not_hand_the_formula_the_win():
    table = curved()
    table.columns["a"][390] = 5e4
    result = train(table, None, options=FEW)
    assert verdict(result.later).startswith("The model wins")
    assert "a is out of bounds in 1 of the later rows" in findings(result)[0]


def test_a_faulty_label_in_a_later_row_counts_and_is_named():
    table = curved()
    table.columns["y"][390] = 5e6
    result = train(table, None, options=FEW)
    assert result.card.lost_to_formula and result.card.scores["rows"] == 80
    assert "(5e+06 in data row 391)" in findings(result)[0]


def test_a_later_label_outside_the_lines_limits_is_named(heater_table):
    line, options = shipped("cgl"), replace(FEW, target=None)
    row, label = (
        load_dataset(heater_table, line, options).places[-1],
        heater_table.require(line.target).copy(),
    )
    label[row] = line.setpoint.limits[0] - 1
    result = train(changed(heater_table, **{line.target: label}), None, line=line, options=options)
    assert any(f"in data row {row + 1})" in finding for finding in findings(result))


def test_an_input_that_gives_the_label_away_is_named_and_can_be_ignored(tmp_path):
    table = curved()
    history = save(changed(table, **{"y, °F": table.columns["y"] * 1.8 + 32}), tmp_path / "h.csv")
    command = ["train", history, "--target", "y", "--quick", "--out", tmp_path]
    assert "y, °F gives y away" in run(*command).stdout
    result = run(*command, "--ignore", '"y, °F", grade')
    assert "from 2 inputs" in result.stdout and "gives y away" not in result.stdout


def test_a_network_that_diverges_costs_only_its_own_row(monkeypatch):
    monkeypatch.setitem(MODELS["dnn"].compact[0], "learning_rate", 1e30)
    options = replace(FEW, epochs=2, split="random")
    result = compare(curved(100), None, options=options, models=["dnn", "knn"])
    assert set(result.metrics()["models"]) == {"knn", "formula", "nothing"}
    assert "dnn has no row: Training dnn diverged" in result.notes[-1]
    with pytest.raises(MillsideError, match="diverged"):
        compare(curved(100), None, options=options, models=["dnn"])


@pytest.mark.parametrize(("rates", "finished"), [([1e-3, 1e30], 4), ([1e30], 0)])
def test_tuning_goes_on_past_a_trial_that_diverges_but_not_for_ever(monkeypatch, rates, finished):
    monkeypatch.setitem(MODELS, "dnn", replace(MODELS["dnn"], space={"learning_rate": rates}))
    result = compare(curved(100), None, options=replace(FEW, epochs=2, trials=4), models=["dnn"])
    assert len(result.evaluation.best.trials) == finished
