"""May this run live? `run`, `doctor`, `bundle activate`, `train`, `report` and each decision ask here."""

from millside.core.faults import Fault, Finding
from millside.core.formula import formula_quantities, without_a_check
from millside.core.line import Line
from millside.core.model_card import Card
from millside.errors import MillsideError
from millside.text import find_name, same_unit


def check_live(line: Line, card: Card | None) -> None:
    """Refuses a live line whose file could put a wrong setpoint on the PLC, and names all that is wrong."""
    if line.mode == "live" and (objections := line_objections(line, card)):
        listed = "".join(f"\n  {objection}" for objection in objections)
        raise MillsideError(f"line {line.line} may not run live:{listed}")


def objections(line: Line, card: Card | None) -> list[str]:
    """All that stands in the way of `mode: live`, whatever the mode is now. Each says what to change."""
    return line_objections(line, card) + (model_objections(line, card) if card else [])


def unfit_for_live(line: Line, card: Card) -> Finding | None:
    """Why a live line sets its model aside. The formula answers then."""
    if line.mode == "live" and (reasons := model_objections(line, card)):
        return Finding.of(Fault.MODEL_UNFIT, "; ".join(reasons))
    return None


def line_objections(line: Line, card: Card | None) -> list[str]:
    reasons = []
    outputs, carriers = line.plc.outputs, line.law.setpoint_outputs
    if outputs and not outputs.mapped().keys() & carriers:
        keys = " or ".join(f"plc.outputs.{name}" for name in carriers)
        reasons.append(f"the PLC would get `valid` beside an old setpoint: add {keys}")
    if unranged := line.plc.unchecked_numbers():
        reasons.append(
            f"{line.plc.scheme} has no types or status, so a wrong address would pass for a value: "
            f"give a `range: [low, high]` to plc.{', '.join(unranged)}"
        )
    # If the bundle cannot be read, its ranges are unknown. Each coil's decision then makes this check.
    if (card or not line.bundle) and (unchecked := without_a_check(formula_quantities(line), card)):
        reasons.append(
            f"the formula would take any value of {', '.join(unchecked)}: give each a `range: [low, high]`"
        )
    if not line.simulated and _has_simulated_formula(line, card):
        reasons.append(
            "the formula's figures were fitted on a simulator: run `millside train --update-line` on this "
            "line's own history, or put in the plant's own figures with `origin: measured`"
        )
    return reasons


def model_objections(line: Line, card: Card) -> list[str]:
    reasons = list(card.objections)
    if card.origin == "simulated" and not line.simulated:
        reasons.append("it was trained on simulated history")
    if card.lost_to_formula:
        reasons.append("on held-out rows it lost to the formula, or was not proven better")
    label_in_training = str((card.history or {}).get("history", {}).get("target", ""))
    if card.target and not find_name(line.target, [card.target, label_in_training]):
        reasons.append(
            f"it predicts {card.target}, and this line's label is {line.target} "
            f"(if they are one, add `history: {{target: {card.target}}}`)"
        )
    if card.unit and line.predicted_unit and not same_unit(card.unit, line.predicted_unit):
        reasons.append(f"it predicts in {card.unit}, and this line works in {line.predicted_unit}")
    return reasons


def _has_simulated_formula(line: Line, card: Card | None) -> bool:
    formula = line.law.formula
    if formula is None:
        return False
    if any(terms.items() <= formula.terms.items() for terms in line.law.template_terms):
        return True
    # Release 0.1.0 stated no origin, and fitted the model and the formula together.
    if formula.origin is None and formula.terms and card and card.line == line.line:
        return card.origin == "simulated"
    return formula.origin == "simulated"
