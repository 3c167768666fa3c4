"""Whether the formula may take a coil's inputs. It extrapolates, so it must not get a dead sensor's value."""

from millside.config.inputs import InputRules
from millside.core.faults import Fault, Refusal
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.model_card import Card, CardInput


def formula_quantities(line: Line) -> dict[str, InputRules]:
    """The inputs that the formula takes as quantities, itself or through a derived input."""
    formula, inputs = line.law.formula, line.inputs
    names = []
    for name in formula.quantities(inputs) if formula else []:
        names += [name] if name in inputs else line.law.derived_from(name)
    return {name: inputs[name] for name in names if not (inputs[name].map or inputs[name].category)}


def without_a_check(quantities: dict[str, InputRules], card: Card | None) -> list[str]:
    """Those that have neither a `range` nor a training range."""
    unranged = [name for name, rules in quantities.items() if not rules.range]
    if not unranged or card is None:
        return unranged
    trained = {spec.name for spec in card.inputs if believable(spec)}
    return [name for name in unranged if name not in trained]


def check_formula_inputs(line: Line, card: Card | None, inputs: Inputs) -> None:
    """Inside its `range`, an input may go well past what was trained on: the formula is there for such coils.
    With no `range`, it may go only as far as the model may."""
    quantities = formula_quantities(line)
    if line.mode == "live" and (unchecked := without_a_check(quantities, card)):
        raise Refusal(Fault.INPUT_RANGE, f"{unchecked[0]} has no range, and no model to take one from")
    for spec in card.inputs if card else ():
        value = inputs.good.get(spec.name)
        if spec.name not in quantities or not isinstance(value, float):
            continue
        span = _span(spec, line.model.range_margin, has_range=quantities[spec.name].range is not None)
        if span and not span[0] <= value <= span[1]:
            detail = f"{spec.name} is {value:g}, and the history has {spec.low:g} to {spec.high:g}"
            raise Refusal(Fault.INPUT_IMPLAUSIBLE, detail)


def believable(spec: CardInput) -> tuple[float, float] | None:
    """Far wider than the training range. A value outside it is a dead sensor's, or in another unit."""
    if spec.low is None or spec.high is None:
        return None
    if spec.low > 0:
        return spec.low / 2, spec.high * 2
    width = spec.high - spec.low
    return (spec.low - width, spec.high + width) if width else None


def _span(spec: CardInput, margin: float, *, has_range: bool) -> tuple[float, float] | None:
    for_the_model, wide = spec.allowed(margin), believable(spec)
    if for_the_model and wide and has_range:
        return min(for_the_model[0], wide[0]), max(for_the_model[1], wide[1])
    return for_the_model or wide
