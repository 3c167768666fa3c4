"""A coil as the model takes it: its row of inputs, and the product to which it belongs."""

import math
import zlib
from dataclasses import dataclass

from millside.core.faults import Fault, Finding, Refusal
from millside.core.formula import Calculation
from millside.core.inputs import Inputs, inside
from millside.core.line import Line
from millside.core.model_card import Card, CardInput
from millside.text import name_key

CLASS_IS_MISSING = (Fault.UNKNOWN_CLASS, Fault.NO_TABLE_ROW)


@dataclass(frozen=True, slots=True)
class Product:
    """Coils that share an offset. Those that the model was not trained on are on probation."""

    name: str = ""  # its classes; or else the input that lies furthest past the training range
    untrained: Finding | None = None
    new_class: bool = False

    @property
    def number(self) -> float:
        """For the table of coils. A new class is below -1, and an input past its range between -1 and 0."""
        number = 2.0 + zlib.crc32(self.name.encode(errors="replace"))
        if self.untrained is None:
            return number
        return -number if self.new_class else -1 / number


def model_row(card: Card, inputs: Inputs) -> list[float]:
    """The model's inputs in its own order. A new class is given as unknown."""
    row: list[float] = []
    for spec in card.inputs:
        if spec.categories is None:
            row.append(inputs.number(spec.name))
        else:
            code = spec.code(inputs.get(spec.name))
            row.append(math.nan if code is None else code)
    return row


def product_of(line: Line, card: Card, inputs: Inputs, row: list[float]) -> Product:
    """Refuses a coil with an input that may be a dead sensor's, since no result can vouch for that."""
    classes, new_classes, beyond, margin = [], [], [], line.model.range_margin
    for spec, value in zip(card.inputs, row, strict=True):
        if spec.categories is not None:
            classes.append(f"{spec.name} {name_key(inputs.text(spec.name))}")
            if math.isnan(value):
                new_classes.append(f"{spec.name} {inputs.text(spec.name)!r} is new")
        elif (allowed := spec.allowed(margin)) and not (inside(value, *allowed) or math.isnan(value)):
            beyond.append(_beyond(line, spec, value, allowed))
        elif spec.gap and (gap := spec.left_out(margin))[0] < value < gap[1]:
            detail = f"{spec.name} is {value:g}, trained on none between {spec.gap[0]:g} and {spec.gap[1]:g}"
            beyond.append((0.0, f"middle {spec.name}", detail))
    if lacking := _class_that_both_lack(line, card, inputs):
        classes.append(name_key(lacking))
        new_classes.append(f"{lacking} is new")
    if new_classes:
        return Product(", ".join(classes), Finding.of(Fault.INPUT_UNTRAINED, new_classes[0]), new_class=True)
    if beyond:
        _, name, detail = max(beyond)
        return Product(name, Finding.of(Fault.INPUT_UNTRAINED, detail))
    return Product(", ".join(classes))


def _beyond(
    line: Line, spec: CardInput, value: float, allowed: tuple[float, float]
) -> tuple[float, str, str]:
    """How far outside the value is, as a share of the range, then the product's name and the particulars."""
    (low, high), detail = allowed, f"{spec.name} is {value:g}, trained on {spec.low:g} to {spec.high:g}"
    name = f"{'high' if value > high else 'low'} {spec.name}"
    if spec.name not in line.inputs:  # it is derived from inputs that have their own checks
        return 0.0, name, detail
    possible = line.inputs[spec.name].range or spec.believable()
    if value == 0 or possible is None or not possible[0] < value < possible[1]:
        raise Refusal(Fault.INPUT_UNTRAINED, detail)
    return max(low - value, value - high) / (high - low or 1), name, detail


def _class_that_both_lack(line: Line, card: Card, inputs: Inputs) -> str | None:
    """A class that the formula has no figure for, and that the model cannot tell from the others."""
    formula = line.law.formula
    known = {spec.name for spec in card.inputs if spec.categories is not None}
    try:
        if formula and (formula.classes or formula.tables) and known.isdisjoint(formula.names(line.inputs)):
            Calculation(formula, inputs).total()
    except Refusal as refusal:
        if refusal.finding.fault in CLASS_IS_MISSING:
            return refusal.finding.detail
    return None
