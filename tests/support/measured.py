"""Runs on the public measured data, for tests and benchmarks alike.

Gas turbine: Kaya, Tüfekci and Uzun (2019), UCI Machine Learning Repository, doi:10.24432/C5WC95.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import lightgbm

from millside.core.records import Outcome, Request
from millside.core.state import LineState
from millside.correction.model import LocalModel
from millside_compile.features.inputs import encode
from millside_compile.scores import rmse
from millside_compile.tables import read_table
from millside_compile.training.options import Options
from millside_compile.training.train import train
from tests.support.lines import line_of

SENSORS = ("AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "CDP")


def real_sets(data):
    turbine = sorted((data / "gas-turbine").glob("gt_*.csv"))
    return {
        "pilot mill, roll_force": ([data / "pilot-mill" / "passes.csv"], "roll_force"),
        "gas turbine, TEY": (turbine, "TEY"),
        "gas turbine, NOX": (turbine, "NOX"),
    }


def stock_rmse(task):
    """LightGBM with no setting changed, on the same rows and inputs."""
    train_rows, test = task.split.train, task.split.test
    rows = lightgbm.Dataset(task.x[train_rows], task.y[train_rows], categorical_feature=list(task.categories))
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, rows)
    return rmse(booster.predict(task.x[test], num_threads=1) - task.y[test])


@dataclass
class Year:
    hours: int
    alarms: int = 0
    first_alarm: float = math.inf
    fallen_back: float = 0.0
    frozen: int = 0  # hours with the gate's alarm


def watch_years(data: Path, target: str, years: list[int], hours=None, **rules) -> list[Year]:
    """A model of 2011 meets later years. `rules` are those of the line file's `model` section."""
    folder = data / "gas-turbine"
    model = train(folder / "gt_2011.csv", None, options=Options(target=target, inputs=SENSORS, page=False))
    line = line_of(SENSORS, [], {"law": "direct", "limits": [0, 500]}, mode="shadow", model=rules)
    tables = [read_table([folder / f"gt_{year}.csv"]).take(slice(hours)) for year in years]
    return [_watch(line, model, table, target) for table in tables]


def _watch(line, model, table, target) -> Year:
    rows, measured, card = encode(table, model.card.inputs), table.require(target), model.card
    predicted, state, year = model.predict(rows), LineState(line), Year(table.rows)
    answers = {tuple(row): float(answer) for row, answer in zip(rows.tolist(), predicted, strict=True)}
    corrected = LocalModel(line, card, lambda row: answers[tuple(row)])
    for hour, row in enumerate(rows.tolist(), 1):
        values = {spec.name: value for spec, value in zip(card.inputs, row, strict=True)}
        case = state.open(card, Request(str(hour), hour, hour, hour, values))
        decision = corrected.decide(case, state.recent.learned_from())
        state.note(decision)
        state.note(Outcome(str(hour), hour, hour, float(measured[hour - 1])))
        for switch in state.due(card):
            state.note(switch)
            year.alarms += switch.on
            year.first_alarm = min(year.first_alarm, hour)
        year.fallen_back += (decision.source != "model") / table.rows
        year.frozen += decision.findings[-1].reason == "gauge_stuck"
    return year
