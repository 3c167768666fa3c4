"""Whether a model belongs on a line."""

from typing import Any

from millside.core import names
from millside.core.line import Line
from millside.core.model_card import Card
from millside.errors import MillsideError


def derivable(line: Line) -> set[str]:
    """The inputs that the agent can work out with what this line file maps."""
    known: set[str] = set()
    if line.heater and line.heater.coating_gauge:
        known.add(names.COATING_EXPECTED)
    if mill := line.mill:
        known |= set(mill.compared())
        known |= {names.LEVEL2_ERROR} if mill.level2_crown else set()
        if mill.campaign and (result := line.plc.result):
            known |= {"NO", *names.TOTALS["Lr"], *names.ERRORS}
            known |= set(names.TOTALS["Lm"] if result.length else ())
            known |= set(names.TOTALS["Lw"] if result.rolling_time else ())
    return known


def result_columns(line: Line) -> dict[str, str]:
    """The header in history files of each part of a bar's result."""
    if not line.mill:
        return {}
    tags = line.plc.result.values() if line.plc.result else {}
    columns = {name: (tags[name].column if name in tags else None) or name for name in names.ROLLED}
    # An input can have such a name and mean something else, such as the slab's length.
    taken = {tag.column or name for name, tag in line.plc.inputs.items() if name != line.mill.gap}
    return {name: f"result_{name}" if column in taken else column for name, column in columns.items()}


def check_fit(line: Line, card: Card) -> None:
    if card.line not in (None, line.line):
        raise MillsideError(f"the bundle was made for line {card.line}, and this is {line.line}")
    if card.form == "error" and not line.mill:
        raise MillsideError("the model predicts a crown error, and this line's law is not bending")
    known = line.plc.inputs.keys() | derivable(line)
    if missing := [spec.name for spec in card.inputs if spec.name not in known]:
        raise MillsideError(f"the model needs inputs that the line file does not map: {', '.join(missing)}")


def history_settings(line: Line) -> dict[str, Any]:
    """A line file that is good only for deriving inputs from a table: it has no link, login or formula."""
    tags = {"namespace", "trigger", "coil_id", "inputs", "result"}
    parts: dict[str, Any] = {"line": True, "plc": tags, "setpoint": True, "history": True}
    settings = line.model_dump(
        mode="json", include=parts, exclude={"setpoint": {"formula"}}, exclude_none=True
    )
    settings["plc"]["url"] = "opc.tcp://unused"
    return settings
