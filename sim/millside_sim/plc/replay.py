"""Coils from a history file, row by row."""

import math
from contextlib import suppress

from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.errors import MillsideError
from millside.text import category_text
from millside_compile.tables import Table
from millside_sim.plants.plant import Order, Result, Setpoint, Value


class Replay:
    def __init__(self, line: Line, table: Table, note: str) -> None:
        self.line, self.note, self.row = line, note, -1
        self.length: int | None = table.rows
        wanted = {name: tag.column or name for name, tag in line.plc.inputs.items()}
        if missing := [column for column in wanted.values() if table.find(column) is None]:
            raise MillsideError(
                f"{note} has no column for {', '.join(missing)}; an input's `column` key names its header"
            )
        self.inputs = {name: table.require(column) for name, column in wanted.items()}
        self.text = {name for name, column in self.inputs.items() if column.dtype == object}
        self.presets = line.law.roles().get("preset", [])
        unfit = [name for name in self.text if line.plc.inputs[name].range or name in self.presets]
        if unfit := unfit + [name for name, column in self.inputs.items() if column.dtype.kind == "M"]:
            raise MillsideError(f"{note} has text or dates, not numbers, for {', '.join(sorted(unfit))}")
        self.ids = table.require("coil_id") if table.find("coil_id") else None
        defaults = {"measured": line.target, "good": line.history.good, "quality": line.history.quality}
        tags = line.plc.result.values() if line.plc.result else {}
        headers = defaults | {name: tag.column or defaults.get(name, name) for name, tag in tags.items()}
        found = {name: table.require(header) for name, header in headers.items() if table.find(header)}
        self.results = {name: column for name, column in found.items() if column.dtype.kind == "f"}

    def next_coil(self) -> Order:
        self.row += 1
        self.values: dict[str, Value] = {name: column.item(self.row) for name, column in self.inputs.items()}
        for name, tag in self.line.plc.inputs.items():
            if tag.map and (meaning := tag.meaning(self.values[name])) is not None:
                self.values[name] = meaning
        coil_id = "" if self.ids is None else category_text(self.ids.item(self.row))
        return Order(coil_id or f"row-{self.row + 1}", 0.0, self.values)

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        """History cannot answer to a setpoint. A mill's crown gets the effect that the agent expects of its
        trim, since the agent takes that effect out again."""
        values = {"measured": math.nan, "good": 1.0}
        values |= {name: column.item(self.row) for name, column in self.results.items()}
        if setpoint and isinstance(setpoint.value, list):
            with suppress(Refusal):
                inputs = Inputs(self.values)
                trims = [
                    kn - inputs.number(name) for kn, name in zip(setpoint.value, self.presets, strict=True)
                ]
                values["measured"] += self.line.law.trim_effect(inputs, trims)
        return Result(0.0, values, {})
