"""Coils from a history file, row by row, with the values that `train` takes from it."""

from contextlib import suppress
from pathlib import Path

from millside.core.faults import Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.layout import plc_tags
from millside.text import number_in
from millside_compile.features.inputs import numbers, optional
from millside_compile.features.served import as_served, counts_as_good
from millside_compile.tables import read_table
from millside_sim.plants.plant import Order, Result, Setpoint


class Replay:
    def __init__(self, line: Line, path: Path) -> None:
        self.line, self.note, self.row = line, str(path), -1
        keys = {key for tag in plc_tags(line) if tag.kind == "STRING" for key in tag.keys}
        text = [tag.column or name for name, tag in line.inputs.items() if f"inputs.{name}" in keys]
        self.table = table = as_served(
            read_table([path], text=["coil_id", line.history.coil_id, *text]), line
        )
        self.length: int | None = table.rows
        if missing := [tag.column or name for name, tag in line.inputs.items() if name not in table.columns]:
            raise MillsideError(
                f"{path} has no column for {', '.join(missing)}; an input's `column` key names its header"
            )
        self.presets = line.law.roles().get("preset", [])
        self.text: set[str] = set()
        for name, tag in line.inputs.items():
            if (
                table.columns[name].dtype != object
                or (tag.range and not tag.category)
                or name in self.presets
            ):
                table.columns[name] = numbers(table, name)
            elif any(number_in(cell) is None for cell in table.columns[name] if cell):
                self.text.add(name)
        headers = line.history_rules.result_columns | {
            "measured": line.target,
            "quality": line.history.quality,
        }
        self.results = {part: optional(table, header) for part, header in headers.items()}
        self.results["good"] = counts_as_good(table, line)

    def next_coil(self) -> Order:
        self.row += 1
        self.values = {name: self.table.columns[name].item(self.row) for name in self.line.inputs}
        coil_id = self.table.columns["coil_id"][self.row] if "coil_id" in self.table.columns else ""
        return Order(coil_id or f"row-{self.row + 1}", 0.0, self.values)

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        """History cannot answer to a setpoint. A mill's crown gets the effect that the agent expects of its
        trim, since the agent takes that effect out again."""
        values = {name: column.item(self.row) for name, column in self.results.items()}
        if self.presets and setpoint and isinstance(setpoint.value, list):
            with suppress(Refusal):
                inputs = Inputs(self.values)
                trims = [
                    kn - inputs.number(name) for kn, name in zip(setpoint.value, self.presets, strict=True)
                ]
                values["measured"] += self.line.law.trim_effect(inputs, trims)
        return Result(0.0, values, {})
