"""The watch on measured data: models trained on the gas turbine's 2011 meet its later years, hour by hour.

Data: Kaya, Tüfekci and Uzun (2019), UCI Machine Learning Repository, doi:10.24432/C5WC95.
"""

import math
import os
from dataclasses import dataclass
from pathlib import Path

from millside.core.decide import decide
from millside.core.faults import Finding
from millside.core.records import Outcome, Request
from millside.core.state import LineState
from millside_compile.tables import read_table
from millside_compile.training.inputs import encode
from millside_compile.training.options import Options
from millside_compile.training.train import train
from tests.benchmarks.timing import print_table
from tests.support.lines import line_of

SENSORS = ("AT", "AP", "AH", "AFDP", "GTEP", "TIT", "TAT", "CDP")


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


def main(quick: bool) -> None:
    data = Path(os.environ.get("MILLSIDE_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not data.is_dir():
        print(f"The public data sets are not in {data}; set MILLSIDE_DATA.")
        return
    years = [2012] if quick else [2012, 2013, 2014, 2015]
    rows = [
        (
            target,
            number,
            y.hours,
            y.rmse_ratio,
            y.alarms,
            y.first_alarm if y.alarms else "none",
            f"{y.fallen_back:.0%}",
        )
        for target in ("TEY", "NOX")
        for number, y in zip(years, watch_years(data, target, years), strict=True)
    ]
    print_table(("Label", "Year", "Hours", "RMSE / bundle's", "Alarms", "First, hour", "Fallen back"), rows)
