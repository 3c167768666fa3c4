"""Measured data, all the way: train, compile, and answer a PLC with what `millside predict` gives."""

import csv
import io

import numpy as np
import pytest

from millside import load_bundle
from millside.core.faults import Fault
from tests.support import millside, wait_for

SETS = {
    "gas-turbine": ("gas-turbine/gt_2011.csv", "TEY", [50, 250]),
    "pilot-mill": ("pilot-mill/passes.csv", "roll_force", [0, 1000]),
}
MODELS = {"lightgbm": [], "vitnr": ["--epochs", 3]}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SETS)
def test_held_out_rows_get_the_setpoints_that_predict_gives(
    name, model, public_data, plc, agent, broker, tmp_path
):
    file, target, limits = SETS[name]
    data, bundle = public_data / file, tmp_path / "bundle"
    millside(
        "train",
        data,
        "--target",
        target,
        "--model",
        model,
        *MODELS[model],
        "--quick",
        "--out",
        tmp_path / "model",
    )
    millside("compile", tmp_path / "model", "--out", bundle)
    predicted = [
        float(row["prediction"])
        for row in csv.DictReader(io.StringIO(millside("predict", bundle, data).stdout))
    ]
    rows = list(csv.DictReader(io.StringIO(data.read_text())))
    held_out = [
        int(row["row"]) for row in csv.DictReader(io.StringIO((tmp_path / "model/held_out.csv").read_text()))
    ]
    assert len(held_out) > 90

    is_text = {spec.name: spec.categories is not None for spec in load_bundle(bundle).card.inputs}
    plc.start(
        {name: ("String", "") if text else ("Double", 0) for name, text in is_text.items()}, intervalMs=1
    )
    heard = broker.start().listen()
    agent.configure(plc={"inputs": None}, setpoint=None).start(
        bundle="bundle",
        plc={"inputs": {name: f"s={name}" for name in is_text}, "interval_ms": 1},
        setpoint={"law": "direct", "limits": limits},
        history={"target": target},
        mqtt={"url": broker.url, "topic": "t"},
    )
    agent.wait(lambda status: status["bundle"])
    wait_for(lambda: heard.on("t/status"))

    answers = {}
    for number in held_out:
        cells = {name: rows[number][name] for name in is_text}
        tags = {name: cell if is_text[name] else cell or "NaN" for name, cell in cells.items()}
        answers[number] = plc.ask(str(number), **tags), all(cells.values())
    wait_for(lambda: len({m["id"] for m in heard.on("t/setpoint") + heard.on("t/history")}) == len(held_out))
    messages = {int(m["coil_id"]): m for m in heard.on("t/history") + heard.on("t/setpoint")}

    for number, (answer, complete) in answers.items():
        message = messages[number]
        if answer.source == 1:
            assert complete
            assert answer.applied == np.float32(predicted[number])
            assert message["setpoint"] == predicted[number]
        else:
            assert (answer.answered, answer.applied, message["setpoint"]) == (True, None, None)
            assert answer.reason == Fault.named(message["reason"]).code != 0
    by_model = [answer.source == 1 for answer, complete in answers.values() if complete]
    print(f"{sum(by_model)} of {len(by_model)} complete rows were answered by the model")
    assert np.mean(by_model) >= 0.9
