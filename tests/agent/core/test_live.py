"""Nothing doubtful goes live, and the formula takes no input that a dead sensor could have given."""

from pathlib import Path

import pytest
import yaml

from millside.core import live
from millside.core.faults import Fault
from millside.core.model_card import Card, CardInput
from millside.linefile import load_line, parse_line
from millside.system.files import shipped_folder
from tests.support import millside
from tests.support.agent import formula, line_settings, merged
from tests.support.lines import Bench, mill_line

TRAINED = (CardInput(name="speed", low=50, high=120), CardInput(name="coating", low=70, high=110))
CARD = Card(model="test", inputs=TRAINED, target="Setpoint")
NO_RANGE = {"plc": {"inputs": {"speed": {"range": None}}}}
FROM_ZERO = {"plc": {"inputs": {"speed": {"range": [0, 400]}}}}


def line_with(changes):
    return parse_line(merged(line_settings(4840), changes), Path())


@pytest.mark.parametrize(
    ("changes", "speed", "source"),
    [
        (FROM_ZERO, 80, "model"),
        (FROM_ZERO, 150, "formula"),
        (FROM_ZERO, 0, "none"),
        (FROM_ZERO, 80 / 60, "none"),
        (NO_RANGE, 125, "model"),
        (NO_RANGE, 150, "none"),
        (NO_RANGE, 0, "none"),
    ],
)
def test_the_formula_answers_for_a_new_product_and_not_for_a_dead_sensor(changes, speed, source):
    decision = Bench(line_with(changes), CARD).ask(model=formula(speed), speed=float(speed), thickness=1.0)
    assert decision.source == source
    assert (decision.reason.fault is Fault.INPUT_IMPLAUSIBLE) == (source == "none")


def test_with_neither_a_range_nor_a_model_the_formula_answers_in_shadow_only():
    untrained = Card(model="test", inputs=())
    assert Bench(line_with(NO_RANGE), untrained).ask(model=530).source == "none"
    assert Bench(line_with(NO_RANGE | {"mode": "shadow"}), untrained).ask(model=530).source == "model"


def test_an_input_behind_a_derived_one_is_checked_too():
    line = mill_line(tags=["C"], carbon="C", formula={"terms": {"d_carbon": 40}})
    assert "any value of C" in live.objections(line, None)[0]


def test_a_model_far_from_the_formula_is_not_believed_on_any_line():
    bench = Bench(line_with({}), CARD)
    assert bench.ask(model=formula() + 10).source == "model"
    assert bench.ask(model=formula() - 30).reason.fault is Fault.MODEL_FAR


@pytest.mark.parametrize(
    ("changes", "card", "cause"),
    [
        ({}, {}, None),
        (NO_RANGE, {}, None),
        (NO_RANGE, None, "give each a `range"),
        ({"plc": {"outputs": {"setpoint": None}}}, {}, "add plc.outputs.setpoint"),
        ({"plc": {"outputs": None}}, {}, None),
        ({"setpoint": {"formula": {"origin": "simulated"}}}, {}, "fitted on a simulator"),
        ({"setpoint": {"formula": {"origin": "simulated"}}, "simulated": True}, {}, None),
        ({}, {"origin": "simulated", "line": "cgl2"}, "fitted on a simulator"),
        ({}, {"target": "furnace_temp"}, "history: {target: furnace_temp}"),
        ({"history": {"target": "Furnace Temp"}}, {"target": "furnace_temp"}, None),
        ({}, {"unit": "°F"}, "it predicts in °F"),
        ({}, {"unit": "degC"}, None),
    ],
)
def test_each_objection_says_what_to_change(changes, card, cause):
    said = " ".join(
        live.objections(line_with(changes), card if card is None else CARD.model_copy(update=card))
    )
    assert cause in said if cause else not said


@pytest.mark.parametrize(
    ("kind", "terms"),
    [("hsm", None), ("cgl", None), ("cgl", {"coating_target": 0.557, "speed": 0.4, "aluminium": 0})],
)
def test_a_templates_figures_are_known_even_without_their_mark(kind, terms):
    settings = yaml.safe_load((shipped_folder("configs") / f"{kind}.yaml").read_text())
    formula = settings["setpoint"]["formula"]
    formula |= {"origin": None, "terms": terms or formula["terms"]}
    [objection] = live.objections(parse_line(settings, Path()), None)
    assert "fitted on a simulator" in objection


def test_run_doctor_and_activate_refuse_alike(agent, bundle):
    agent.configure(plc={"outputs": {"setpoint": None}})
    for command in (["run"], ["doctor", "--only", "model"], ["bundle", "activate", bundle]):
        done = agent.cli(*command, check=False, timeout=60)
        assert done.returncode == 1
        assert "add plc.outputs.setpoint" in done.stdout + done.stderr


def test_init_writes_a_line_that_may_go_live(bundle, tmp_path):
    millside("init", "generic", "--bundle", bundle, "--limits", 490, 570, cwd=tmp_path)
    line = load_line(tmp_path / "generic.yaml")
    assert line.plc.begin and line.plc.outputs.checksum
    low, high = line.inputs["speed"].range
    assert 0 < low < 50 and 120 < high < 200
    assert live.objections(line, None) == []


def test_the_target_behind_a_mills_last_error_needs_a_check_too():
    line = mill_line(formula={"terms": {"last_error": 0.4}})
    line.plc.inputs["target"] = line.plc.inputs["target"].model_copy(update={"range": None})
    assert any("any value of target" in objection for objection in live.objections(line, None))
