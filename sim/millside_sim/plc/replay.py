"""Coils from a history file, row by row."""

import math
from contextlib import suppress

import numpy as np

from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.errors import MillsideError
from millside.text import category_text, truth_of
from millside_compile.tables import Table
from millside_sim.plants.plant import Order, Result, Setpoint, Value


class Replay:
    def __init__(self, line: Line, table: Table, note: str) -> None:
        self.line, self.note, self.row = line, note, -1
        self.length: int | None = table.rows
        wanted = {name: table.find(name) or name for name in line.inputs}
        wanted |= {
            name: tag.column for name, tag in line.inputs.items() if tag.column and table.find(tag.column)
        }
        if missing := [line.inputs[name].column or name for name in wanted if not table.find(wanted[name])]:
            raise MillsideError(
                f"{note} has no column for {', '.join(missing)}; an input's `column` key names its header"
            )
        self.inputs = {name: table.require(column) for name, column in wanted.items()}
        self.text = {name for name, column in self.inputs.items() if column.dtype == object}
        self.presets = line.law.roles().get("preset", [])
        unfit = [name for name in self.text if line.inputs[name].range or name in self.presets]
        if unfit := unfit + [name for name, column in self.inputs.items() if column.dtype.kind == "M"]:
            raise MillsideError(f"{note} has text or dates, not numbers, for {', '.join(sorted(unfit))}")
        id_column = table.find(line.history.coil_id) or table.find("coil_id")
        self.ids = table.require(id_column) if id_column else None
        defaults = {"measured": line.target, "good": line.history.good, "quality": line.history.quality}
        headers = {name: name for name in line.results} | defaults
        headers |= {
            name: tag.column for name, tag in line.results.items() if tag.column and table.find(tag.column)
        }
        found = {name: table.require(header) for name, header in headers.items() if table.find(header)}
        self.results = {name: column for name, column in found.items() if column.dtype.kind == "f"}
        if "good" in found:
            self.results["good"] = np.array([truth_of(cell) for cell in found["good"].tolist()], dtype=float)

    def next_coil(self) -> Order:
        self.row += 1
        self.values: dict[str, Value] = {name: column.item(self.row) for name, column in self.inputs.items()}
        for name, tag in self.line.inputs.items():
            if tag.map and (meaning := tag.meaning(self.values[name])) is not None:
                self.values[name] = meaning
        coil_id = "" if self.ids is None else category_text(self.ids.item(self.row))
        return Order(coil_id or f"row-{self.row + 1}", 0.0, self.values)

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        """History cannot answer to a setpoint. A mill's crown gets the effect that the agent expects of its
        trim, since the agent takes that effect out again."""
        values = {"measured": math.nan, "good": 1.0}
        values |= {name: column.item(self.row) for name, column in self.results.items()}
        if self.presets and setpoint and isinstance(setpoint.value, list):
            with suppress(Refusal):
                inputs = Inputs(self.values)
                trims = [
                    kn - inputs.number(name) for kn, name in zip(setpoint.value, self.presets, strict=True)
                ]
                values["measured"] += self.line.law.trim_effect(inputs, trims)
        return Result(0.0, values, {})
