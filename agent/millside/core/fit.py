"""Whether a model belongs on a line."""

from millside.core.line import Line
from millside.core.model_card import Card
from millside.errors import MillsideError


def check_fit(line: Line, card: Card) -> None:
    if card.line not in (None, line.line):
        raise MillsideError(f"the bundle was made for line {card.line}, and this is {line.line}")
    if card.form == "error" and not line.law.aim_input:
        raise MillsideError("the model predicts a crown error, and this line's law is not bending")
    known = {*line.inputs, *line.derived_inputs}
    if missing := [spec.name for spec in card.inputs if spec.name not in known]:
        raise MillsideError(f"the model needs inputs that the line file does not map: {', '.join(missing)}")
