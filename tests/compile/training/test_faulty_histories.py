"""Faults in a history, or in one fit, that must not decide a run unseen."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from millside.core.inputs import Inputs
from millside.core.products import model_row, product_of
from millside.errors import MillsideError
from millside_compile.features.readings import dead
from millside_compile.tables import Table
from millside_compile.training.dataset import load_dataset
from millside_compile.training.fitting import MODELS
from millside_compile.training.summary import findings, go_live, verdict
from millside_compile.training.task import prepare
from millside_compile.training.train import compare, train
from millside_compile.training.unanswered import unanswered
from tests.compile.training.histories import FEW, changed, curved, run, save, shipped
from tests.support.lines import line_of

ROW = np.arange(400.0)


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
        load_dataset(heater_table, line, options).table.places[-1],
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
    result = compare(curved(100), None, options=replace(options, models=["dnn", "knn"]))
    assert set(result.metrics()["models"]) == {"knn", "formula", "nothing"}
    assert "dnn has no row: Training dnn diverged" in result.notes[-1]
    with pytest.raises(MillsideError, match="diverged"):
        compare(curved(100), None, options=replace(options, models=["dnn"]))


@pytest.mark.parametrize(("rates", "finished"), [([1e-3, 1e30], 4), ([1e30], 0)])
def test_tuning_goes_on_past_a_trial_that_diverges_but_not_for_ever(monkeypatch, rates, finished):
    monkeypatch.setitem(MODELS, "dnn", replace(MODELS["dnn"], space={"learning_rate": rates}))
    result = compare(curved(100), None, options=replace(FEW, epochs=2, trials=4, models=["dnn"]))
    assert len(result.evaluation.best.trials) == finished


@pytest.mark.parametrize("readings", [[0] * 12, [0, 0.4, -1, 3], [9000, 8100]])
def test_a_few_dead_readings_do_not_widen_the_training_range(readings):
    width = np.random.default_rng(0).uniform(900, 1900, 400)
    width[10 : 10 + len(readings)] = readings
    spec = train(curved(width=width), None, options=FEW).card.inputs[-1]
    assert (spec.low, spec.high) == pytest.approx((900, 1900), abs=20)


@pytest.mark.parametrize("seed", range(10))
def test_real_zeros_and_rare_alloys_are_not_dead(seed):
    random = np.random.default_rng(seed)
    columns = [
        random.uniform(0, 10, 400),
        random.normal(0, 3, 400),
        random.exponential(1, 400).round(2),
        random.choice([0.0, 1, 2], 400, p=[0.02, 0.49, 0.49]),
        random.choice([0, 0.03], 400),
        random.choice([0.04, 0.25, 0.65], 400, p=[0.5, 0.495, 0.005]),
    ]
    assert not any(dead("x", values).any() for values in columns)


@pytest.mark.parametrize(("reading", "every"), [(0, 12), (0, 3), (-1, 7), (6553.5, 10)])
def test_many_dead_readings_are_told_from_real_ones_by_the_label(reading, every):
    true = np.random.default_rng(every).uniform(900, 1900, 400)
    logged = np.where(np.arange(400) % every, true, reading)
    for width, span in (true, (900, 1900)), (logged, (logged.min(), logged.max())):
        table = curved(width=logged)
        table.columns["y"] += 0.03 * width
        spec = prepare(load_dataset(table, None, FEW), "all", FEW).inputs[-1]
        assert (spec.low, spec.high) == pytest.approx(span, abs=30)


def with_reading(true, logged, effect, **more):
    """The label follows the true value. `effect` is its share of the label, in standard deviations."""
    table = curved(**more, x=logged)
    table.columns["y"] += 8 * effect * (true - true.mean()) / true.std()
    return table


def learned(table, line=None):
    task = prepare(load_dataset(table, line, FEW), "all", FEW)
    return task.inputs[-1], " ".join(task.notes)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    span=st.sampled_from([(900, 1900), (458, 462), (60, 140), (-80, -50)]),
    failure=st.sampled_from([(0, 0.002), (0.01, 0.012), (-0.03, 0.03), (0, 0.1), (5, 5), (4, 4.0001)]),
    share=st.floats(0.06, 0.45),
    effect=st.sampled_from([0, 0.1, 1, -1]),
    in_one_stretch=st.booleans(),
    seed=st.integers(0, 999),
)
def test_noisy_dead_readings_never_widen_the_range(span, failure, share, effect, in_one_stretch, seed):
    random = np.random.default_rng(seed + 1)
    true, failed = random.uniform(*span, 400), (ROW / 400 if in_one_stretch else random.random(400)) < share
    logged = np.where(failed, random.uniform(*failure, 400) * max(span, key=abs), true)
    spec, notes = learned(with_reading(true, logged, effect))
    assert span[0] <= spec.low < spec.high <= span[1]
    assert f"x is out of bounds in {failed.sum()} rows" in notes


def test_gauges_that_fail_together_or_at_both_ends_do_not_vouch_for_each_other():
    one, other = np.random.default_rng(1).uniform(900, 1900, (2, 400))
    failed = np.select([ROW % 5 == 0, ROW % 10 == 1], [ROW % 3, 65535], np.nan)
    logged, beside = (np.where(np.isnan(failed), true, failed) for true in (one, other))
    assert 900 < (spec := learned(with_reading(one - other, logged, 1, w=beside))[0]).low < spec.high < 1900


def test_a_gauge_that_was_dead_for_most_of_the_history_is_found_by_the_label():
    true = np.random.default_rng(1).uniform(900, 1900, 400)
    assert learned(with_reading(true, np.where(ROW < 260, ROW % 4, true), 1))[0].low > 900


FAMILIES = {
    "thin and thick strip": ((0.5, 1), (3.5, 6)),
    "one thin gauge": ((0.5, 0.5), (3.5, 6)),
    "a skipped stand": ((0, 0), (8000, 12000)),
    "a trace element": ((0, 0.001), (0.02, 0.05)),
}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(list(FAMILIES.values())), st.floats(0.1, 0.9), st.booleans(), st.integers(1, 999))
def test_a_second_family_is_learned_or_else_named_with_a_cure_that_works(spans, share, matters, seed):
    random = np.random.default_rng(seed)
    true = np.where(random.random(400) < share, *(random.uniform(*span, 400) for span in spans))
    table = with_reading(true, true, 3 * matters)
    spec, notes = learned(table)
    if (spec.low, spec.high) != (true.min(), true.max()):
        assert not matters and "x is out of bounds" in notes and "give it a `range`" in notes
    line = line_of(["a", "b", "x"], [], {"law": "direct", "limits": [-999, 999]})
    line.plc.inputs["x"] = line.plc.inputs["x"].model_copy(update={"range": (-1, 20_000)})
    spec, notes = learned(table, line)
    assert (spec.low, spec.high, notes) == (true.min(), true.max(), "")


def test_a_steady_family_that_is_well_clear_of_zero_needs_no_proof():
    carbon = np.where(ROW % 8, 0.03 + ROW % 23 / 100, 0.003)
    assert learned(with_reading(carbon, carbon, 0))[0].low == 0.003


def test_the_gap_between_two_families_is_named_and_on_probation():
    thickness = np.where(ROW % 2, 1 + ROW % 7 / 6, 4 + ROW % 11 / 10)
    result = train(with_reading(thickness, thickness, 1), None, options=FEW)
    assert any(each.startswith("No row has x between 2 and 4, so") for each in findings(result))
    line = line_of(["a", "b", "grade", "x"], [], {"law": "direct", "limits": [0, 999]})
    for x in np.linspace(1, 5, 17).tolist():
        inputs = Inputs({"a": 5.0, "b": 5.0, "grade": "IF", "x": x})
        product = product_of(line, result.card, inputs, model_row(result.card, inputs))
        assert bool(product.untrained) == (2.4 < x < 3.6)


@pytest.mark.parametrize(("max_gap", "may_go_live"), [(None, True), (1, False)])
def test_answers_that_the_agent_would_refuse_count_as_missed(max_gap, may_go_live):
    law = {"law": "direct", "limits": [0, 999], "formula": {"terms": {"a": 1, "b": 1}}}
    result = train(curved(), None, line=line_of(["a", "b"], [], law, model={"max_gap": max_gap}), options=FEW)
    assert result.later.proven and ("model.max_gap" not in go_live(result)) == may_go_live
    result.later.best.predicted[:40] = 1000
    assert "in 40, its answer is outside setpoint.limits" in unanswered(result.later).causes


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.where(ROW % 3, 0.002 + ROW % 7 / 1e4, np.nan), "x is empty"),
        (51000 + ROW, "x keeps taking new values"),
        (np.array([f"H{row // 9}" for row in ROW], dtype=object), "x keeps taking new values"),
    ],
)
def test_a_model_that_would_miss_many_later_rows_may_not_go_live(values, cause):
    line = line_of(["a", "b", "x"], [], {"law": "direct", "limits": [0, 999]}, history={"target": "y"})
    result = train(curved(x=values), None, line=line, options=FEW)
    assert result.later.proven and "may not go live" in go_live(result)
    assert cause in go_live(result) and "model: false" in go_live(result)
    assert not train(curved(x=values), None, line=line, options=replace(FEW, ignore=("x",))).obstacles


def test_a_label_that_only_the_options_name_would_be_refused_by_the_agent():
    line = line_of(["a", "b"], [], {"law": "direct", "limits": [0, 999]}, history={"target": "setpoint"})
    result = train(curved(), None, line=line, options=FEW)
    assert "may not go live" in go_live(result) and "history: {target: y}" in go_live(result)


def test_a_product_that_came_once_is_counted_but_the_delivered_model_knows_it():
    result = train(curved(coating=np.array(["GI"] * 360 + ["ZM"] * 40, dtype=object)), None, options=FEW)
    assert (result.unanswered.share, result.obstacles) == (50, [])


@pytest.mark.parametrize(
    ("name", "values"),
    [("x", 51000 + ROW + ROW % 3 * 4), ("x", ROW // 20 - (ROW % 20 == 1)), ("Heat No.", ROW * 7919 % 1000)],
)
def test_heat_and_lot_numbers_are_no_inputs(name, values):
    assert load_dataset(curved(**{name: values}), None, FEW).names == ["a", "b", "grade"]
