"""Reads a result's values, from the PLC's tags, a database, a message or a file alike."""

import re
from collections.abc import Iterable, Mapping

from millside.config.inputs import InputRules
from millside.config.quality import Quality
from millside.core.coil import Coil
from millside.core.faults import Fault, Finding
from millside.core.inputs import engineering_value
from millside.core.line import Line
from millside.core.records import Outcome, Value
from millside.core.status import LeftOutCount
from millside.text import HIGH_CODES, truth_of, written_number

# As a lab writes it: >15, 10.2 % or 13.1 H, where the flag says that the value is high or low.
_REMARKED = re.compile(r"(?P<bound>[<>≤≥]?)=? ?(?P<number>[-+.,\d]+) ?%? ?\(?(HH?|LL?|[*!↑↓]+)?\)?")
IN_VAIN = 5  # so many results in a row that cannot teach raise the alarm


def read_result(
    part: Outcome,
    wanted: Mapping[str, InputRules],
    cells: Mapping[str, Value | Finding | None],
    quality: Quality | None,
) -> Outcome:
    """Fills the part from raw cells. An empty or unreadable one takes back what its origin said before."""
    for name, cell in cells.items():
        is_empty = cell is None or cell == "" or cell != cell  # only NaN differs from itself
        value = None if cell is None or is_empty else _value(name, wanted[name], cell, quality)
        if isinstance(value, Finding):
            part.flaws.append(value.detail)
            part.unreadable.append(name)
        if value is None or isinstance(value, Finding):
            part.withdrawn.append(name)
        else:
            setattr(part, name, value)
    return part


def _value(name: str, rules: InputRules, cell: Value | Finding, quality: Quality | None) -> float | Finding:
    if isinstance(cell, Finding):
        return cell
    written, bound = cell, ""
    if isinstance(cell, str) and not rules.map:
        remarked = _REMARKED.fullmatch(cell)
        bound = remarked["bound"] if remarked else ""
        number = written_number(remarked["number"] if remarked else cell)
        cell = cell if number is None else number
    is_code = not rules.range and isinstance(cell, float) and (cell in HIGH_CODES or abs(cell) >= 1e38)
    if name != "good" and (is_code or isinstance(cell, bool)):
        return Finding.of(Fault.INPUT_BAD, f"{name} is {written}, which is no reading")
    value = engineering_value(name, rules, cell)
    if isinstance(value, Finding):
        return value
    if name == "good":
        good = truth_of(value)
        return Finding.of(Fault.INPUT_TYPE, f"good is {value!r}: give it a `map`") if good is None else good
    if isinstance(value, str):
        return Finding.of(Fault.INPUT_TYPE, f"{name} is the text {value!r}, not a number")
    quality = quality if name == "quality" else None
    if quality and not bound and quality.widths_outside(100 * value) < quality.widths_outside(value):
        return Finding.of(Fault.INPUT_BAD, f"{name} is {written}: is it a fraction, and no percentage?")
    if not bound:
        return value
    if quality:  # a bound says something only if all beyond it is bad
        low, high = quality.good
        just = (high - low) / 100
        if bound in ">≥" and value >= high:
            return max(value, high + just)
        if bound in "<≤" and value <= low:
            return min(value, low - just)
    return Finding.of(Fault.INPUT_BAD, f"{name} is {written}, which leaves its value open")


def with_the_rest_unknown(part: Outcome, line: Line) -> Outcome:
    """What the line reports is unknown until it comes, here or in another part."""
    part.unreadable = sorted({*part.unreadable, *line.results} - part.values().keys())
    return part


def cannot_teach(line: Line, coils: Iterable[Coil]) -> list[LeftOutCount]:
    """A quality says what would have been right only together with the setpoint that ran."""
    tested = [
        coil
        for coil in coils
        if line.law.quality and line.law.reading(coil) is not None
        if coil.decision and (coil.decision.model, coil.decision.formula) != (None, None)
    ]
    in_vain = [coil for coil in tested if coil.setpoint_used is None]
    if not in_vain:
        return []
    goes_on = len(tested) >= IN_VAIN and all(coil.setpoint_used is None for coil in tested[-IN_VAIN:])
    why = "no `measured` says which setpoint ran, so they cannot teach"
    example = f"coil {in_vain[-1].id}"
    return [LeftOutCount(source="results", why=why, count=len(in_vain), example=example, goes_on=goes_on)]
