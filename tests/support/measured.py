"""Runs on the public measured data, for tests and benchmarks alike.

Gas turbine: Kaya, Tüfekci and Uzun (2019), UCI Machine Learning Repository, doi:10.24432/C5WC95.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import lightgbm

from millside.core.decide import decide
from millside.core.faults import Finding
from millside.core.records import Outcome, Request
from millside.core.state import LineState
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
    rmse_ratio: float  # to the bundle's
    alarms: int = 0
    first_alarm: float = math.inf
    fallen_back: float = 0.0


def watch_years(data: Path, target: str, years: list[int], hours: int | None = None) -> list[Year]:
    folder = data / "gas-turbine"
    model = train(folder / "gt_2011.csv", None, options=Options(target=target, inputs=SENSORS, page=False))
    line = line_of(SENSORS, [], {"law": "direct", "limits": [0, 500]}, mode="shadow")
    tables = [read_table([folder / f"gt_{year}.csv"]).take(slice(hours)) for year in years]
    return [_watch(line, model, table, target) for table in tables]


def _watch(line, model, table, target) -> Year:
    rows, measured, card = encode(table, model.card.inputs), table.require(target), model.card
    predicted, state = model.predict(rows), LineState(line)
    year = Year(table.rows, math.sqrt(((predicted - measured) ** 2).mean()) / card.scores["rmse"])
    for hour, row in enumerate(rows.tolist(), 1):
        values = {spec.name: value for spec, value in zip(card.inputs, row, strict=True)}
        case = state.open(card, Request(str(hour), hour, hour, hour, values))
        state.note(decide(case, case.row if isinstance(case.row, Finding) else float(predicted[hour - 1])))
        state.note(Outcome(str(hour), hour, hour, float(measured[hour - 1])))
        for switch in state.due(card):
            state.note(switch)
            year.alarms += switch.on
            year.first_alarm = min(year.first_alarm, hour)
        year.fallen_back += bool(state.switches) / table.rows
    return year
