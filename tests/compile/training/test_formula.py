import numpy as np
import pytest
import yaml

from millside.config.formula import Classes, Formula
from millside.core.formula import Calculation
from millside.core.inputs import Inputs
from millside.core.live import unfit_for_live
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_compile.tables import read_table
from millside_compile.training.line_update import update_line
from millside_compile.training.options import Options
from millside_compile.training.summary import verdict
from millside_compile.training.train import train
from millside_sim.plants.history import make_plant, write_history
from millside_sim.plants.plant import Variant
from tests.compile.training.histories import QUICK, changed, copying_heater, shipped

LEVELS = {"IF": 440, "CQ": 446, "BH": 451, "HSLA": 452, "DP": 458}
KEYS = {
    "formula": {
        "intercept": 0.0,
        "terms": {"speed": 1e-05},
        "classes": {"input": "grade", "intercepts": {"NO": 1.5, "010": 2.0, "a: #b": 3.0, "钢": 4.0}},
    }
}
HEAD = """\
line: x  # the name
plc:
  url: opc.tcp://127.0.0.1:4840
  trigger: ns=2;s=T
  coil_id: ns=2;s=C
  inputs: {speed: ns=2;s=V, grade: ns=2;s=G, other: ns=2;s=O}
"""


def with_formula(line, formula):
    return line.model_copy(update={"setpoint": line.setpoint.model_copy(update={"formula": formula})})


def without_formula(line):
    return with_formula(line, None)


def live(line):
    return line.model_copy(update={"mode": "live", "simulated": True})


def linear(table):
    columns = table.columns
    levels = np.array([LEVELS.get(name, 450) for name in columns["steel_class"]])
    return changed(table, setpoint=levels + 0.5 * columns["coating_target"] + 0.3 * columns["speed"])


@pytest.mark.parametrize("line", [copying_heater(), without_formula(copying_heater())])
def test_a_linear_plant_gets_its_own_formula_back_and_the_model_loses_to_it(heater_table, line):
    result = train(linear(heater_table), None, line=line, options=Options(**QUICK))
    formula = result.line.setpoint.formula
    assert formula.terms == pytest.approx({"coating_target": 0.5, "speed": 0.3})
    assert formula.classes.intercepts == pytest.approx(LEVELS)
    assert verdict(result.later).startswith("The formula wins")
    assert unfit_for_live(live(line), result.card)


def test_the_formula_is_scored_as_the_agent_computes_it(heater_table):
    result = train(heater_table, None, line=copying_heater(), options=Options(**QUICK))
    columns, evaluation = result.dataset.table.columns, result.evaluation
    rows = [
        Inputs({name: column[row] for name, column in columns.items()}) for row in evaluation.task.split.test
    ]
    assert [Calculation(copying_heater().law.formula, row).total() for row in rows] == pytest.approx(
        evaluation.formula_as_is.predicted
    )
    assert evaluation.best.rmse < 0.9 * evaluation.formula.rmse
    assert unfit_for_live(live(copying_heater()), result.card) is None
    assert (result.card.line, result.card.origin) == ("cgl", "simulated")


def test_a_term_that_never_varied_keeps_its_coefficient_and_a_rare_class_its_distance(heater_table):
    classes = heater_table.columns["steel_class"].copy()
    classes[np.flatnonzero(classes == "DP")[2:]] = "CQ"
    table = linear(changed(heater_table, coating_target=np.full(1500, 90.1), steel_class=classes))
    result = train(table, None, line=copying_heater(), options=Options(**QUICK))
    formula = result.line.setpoint.formula
    assert formula.terms["coating_target"] == copying_heater().setpoint.formula.terms["coating_target"]
    old, new = copying_heater().law.formula.classes.intercepts, formula.classes.intercepts
    moves = [new[name] - old[name] for name in old if name != "DP"]
    assert min(moves) <= new["DP"] - old["DP"] <= max(moves) < 0
    assert result.notes[-1].endswith("with the others: DP.")


def test_a_class_that_has_only_a_placeholder_and_no_rows_stays_without_an_answer(heater_table):
    line = copying_heater()
    classes = Classes(input="steel_class", intercepts={"if": 0, "TRIP": 0})
    line = with_formula(line, Formula(terms={"speed": 0}, classes=classes))
    intercepts = train(
        heater_table, None, line=line, options=Options(**QUICK)
    ).line.law.formula.classes.intercepts
    assert list(intercepts) == ["if", "TRIP", "BH", "CQ", "DP", "HSLA"]
    assert intercepts["if"] > 400 and intercepts["TRIP"] == 0


def test_a_label_that_the_agent_would_refuse_does_not_bend_the_formula(heater_table):
    table = linear(heater_table)
    table.columns["setpoint"][100:400:30] = 9999
    result = train(table, None, line=copying_heater(), options=Options(**QUICK))
    assert result.line.setpoint.formula.terms == pytest.approx({"coating_target": 0.5, "speed": 0.3})


def test_cleaning_the_models_rows_leaves_the_formula_as_it_is(mill_table):
    plain, cleaned = (
        train(mill_table, None, line=shipped("hsm"), options=Options(clean=steps, **QUICK))
        for steps in ((), ("pauta", "grubbs"))
    )
    assert len(cleaned.evaluation.task.split.train) < len(plain.evaluation.task.split.train)
    assert cleaned.refitted == plain.refitted


@pytest.mark.parametrize("form", ["error", "absolute"])
def test_both_forms_of_the_mill_are_scored_on_the_crown(mill_table, form):
    result = train(
        mill_table, None, line=without_formula(shipped("hsm")), options=Options(form=form, **QUICK)
    )
    evaluation, test = result.evaluation, result.evaluation.task.split.test
    assert np.array_equal(evaluation.nothing.predicted, mill_table.columns["target"][test])
    assert np.array_equal(evaluation.measured, mill_table.columns["crown"][test])
    answers = evaluation.best.fitted.predict(evaluation.task.x[test]) + evaluation.nothing.predicted * (
        form == "error"
    )
    assert answers == pytest.approx(evaluation.best.predicted)
    assert list(result.refitted) == ["formula"] and len(result.refitted["formula"]["terms"]) == 7
    assert result.card.form == form and evaluation.beats(evaluation.best, evaluation.nothing)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("kind", ["hsm", "cgl"])
def test_on_a_plant_with_nothing_to_learn_the_model_does_not_go_live(kind, seed, tmp_path):
    write_history(make_plant(kind, seed, Variant(learnable=False)), 900, tmp_path / "history.csv")
    line = shipped("hsm") if kind == "hsm" else copying_heater()
    result = train(read_table([tmp_path / "history.csv"]), tmp_path, line=line, options=Options(**QUICK))
    assert "lost to the formula" in unfit_for_live(live(line), result.card).detail
    if kind == "hsm":
        assert verdict(result.later).startswith(("Doing nothing wins", "The model is not proven better"))
        assert yaml.safe_load((tmp_path / "formula.yaml").read_text())["formula_aim"] == 0
        assert result.line.law.formula_aim == 0


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "setpoint",
    [
        "setpoint:\n  law: direct  # one\n  limits: [1, 2]  # two\n# three\nweb: {port: 80}\n",
        "setpoint:\n    law: direct\n    limits:\n    - 1  # one\n    - 2",
        "setpoint: {law: direct, limits: [1, 2]}  # one\n",
        "setpoint:\n  law: direct\n  formula:  # one\n  limits: [1, 2]\n",
        "setpoint:\n  law: direct\n  formula:\n    # one\n    terms:\n      speed: 2  # two\n"
        "  # three\n  limits: [1, 2]\n",
        "setpoint:\n  law: direct\n  limits: [1, 2]\n  formula:\n"
        "    terms: {speed: 1,  # one\n      other: 2}  # two\n"
        "    classes:\n      input: grade\n      intercepts:\n"
        "        old: 1  # three\n        NO: 2  # four\n",
    ],
)
def test_updating_a_line_file_changes_the_formula_and_keeps_every_comment(setpoint, newline, tmp_path):
    path, before = tmp_path / "line.yaml", "\ufeff" + (HEAD + setpoint).replace("\n", newline)
    path.write_bytes(before.encode())
    path.chmod(0o640)
    update_line(path, KEYS)
    after = path.read_bytes().decode()
    assert load_line(path).setpoint.formula == Formula(**KEYS["formula"])
    for comment in "# the name", "# one", "# two", "# three", "# four":
        assert after.count(comment) == before.count(comment)
    assert after.startswith(before.partition("setpoint")[0]) and after.count("\n") == after.count(newline)
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o640, [path])


def test_updating_the_shipped_mill_touches_only_its_formula(tmp_path):
    path, link = tmp_path / "hsm.yaml", tmp_path / "link.yaml"
    path.write_text(before := (shipped_folder("configs") / "hsm.yaml").read_text())
    link.symlink_to(path)
    formula = shipped("hsm").setpoint.formula.model_dump(exclude_unset=True) | {"intercept": 0.25}
    update_line(link, {"formula": formula, "formula_aim": 0})
    assert link.is_symlink()
    assert set(path.read_text().splitlines()) - set(before.splitlines()) == {
        "    intercept: 0.25",
        "  formula_aim: 0",
    }


def test_a_line_file_that_cannot_be_updated_safely_is_left_alone(tmp_path):
    path = tmp_path / "line.yaml"
    text = (
        HEAD + "watch: {max_bias: &shared 2}\n"
        "setpoint: {law: direct, limits: [1, 2], formula: {intercept: *shared}}\n"
    )
    path.write_text(text)
    with pytest.raises(MillsideError, match="unchanged"):
        update_line(path, KEYS)
    assert path.read_text() == text
