"""One coil's decision: the model, else the formula, else no recommendation.

The model runs elsewhere, so there are two steps: `open_case` gives its row, and `decide` takes its answer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from millside.config.setpoint import Bending
from millside.core import bending, formula
from millside.core.faults import Fault, Finding, Refusal
from millside.core.inputs import Inputs, model_row
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Decision, Request, Situation, Trim
from millside.text import name_key

NO_MODEL = Finding.of(Fault.NO_MODEL)


@dataclass
class Case:
    line: Line
    card: Card | Finding  # or why there is no model
    request: Request
    situation: Situation
    inputs: Inputs
    row: list[float] | Finding  # or why the model is not asked


def open_case(
    line: Line, card: Card | Finding, request: Request, inputs: Inputs, situation: Situation
) -> Case:
    inputs = inputs.within(situation)
    try:
        row = card if isinstance(card, Finding) else model_row(card, inputs, line.model.range_margin)
    except Refusal as refusal:
        row = refusal.finding
    return Case(line, card, request, situation, inputs, row)


def decide_with(case: Case, predict: Callable[[list[float]], float]) -> Decision:
    """For callers that hold the model in their own process."""
    return decide(case, case.row if isinstance(case.row, Finding) else predict(case.row))


def decide(case: Case, answer: float | Finding) -> Decision:
    """`answer` is the model's result for `case.row`, or why there is none."""
    decision = Decision(case.request, case.situation, case.line.mode)
    try:
        check_applicable(case.line, case.inputs, case.request.void)
        _choose(case, answer, decision)
        _apply_law(case, decision)
    except Refusal as refusal:
        withdraw(decision, refusal.finding)
    if not decision.findings:
        decision.findings.append(Finding.of(Fault.OK if decision.valid else Fault.SHADOW))
    return decision


def withdraw(decision: Decision, why: Finding) -> None:
    """Turns a decision into no recommendation."""
    decision.source = "none"
    decision.setpoint = decision.trim = decision.interval = None
    decision.reference_speed = decision.speed_slope = None
    # Where the formula is only missing, the reason that counts is why the model did not answer.
    position = len(decision.findings) if why.fault is Fault.NO_FORMULA else 0
    if why in decision.findings:
        decision.findings.remove(why)
    decision.findings.insert(position, why)


def check_applicable(line: Line, inputs: Inputs, void: Finding | None = None) -> None:
    """Refuses the coils that get no recommendation from either source."""
    if void:
        raise Refusal(void.fault, void.detail)
    for name, allowed in line.setpoint.only.items():
        if name_key(inputs.text(name)) not in map(name_key, allowed):
            raise Refusal(Fault.NOT_APPLICABLE, f"{name} is {inputs.text(name)}")
    if line.heater and (speed := inputs.number(line.heater.speed)) < line.heater.min_speed:
        raise Refusal(Fault.TOO_SLOW, f"{speed:g} m/min")
    if line.setpoint.formula and line.setpoint.formula.classes:
        formula.class_intercept(line.setpoint.formula.classes, inputs)


def unfit_for_live(line: Line, card: Card) -> Finding | None:
    if line.mode == "live" and card.origin == "simulated" and not line.simulated:
        return Finding.of(Fault.MODEL_UNFIT, "it was trained on simulated history")
    if line.mode == "live" and card.lost_to_formula:
        return Finding.of(Fault.MODEL_UNFIT, "it lost to the formula on held-out rows")
    return None


def _choose(case: Case, answer: float | Finding, decision: Decision) -> None:
    low, high = case.line.setpoint.limits
    no_formula = None
    try:
        decision.formula = formula.evaluate(case.line.setpoint.formula, case.inputs)
    except Refusal as refusal:
        no_formula = refusal

    decision.findings += [hold for hold in case.situation.holds if hold.fault.consequence == "formula"]
    if isinstance(case.card, Card) and (unfit := unfit_for_live(case.line, case.card)):
        decision.findings.append(unfit)
    if objection := _take_model(case, answer, decision, no_formula):
        decision.findings.append(objection)

    if not decision.findings:
        decision.source = "model"
    elif no_formula:
        raise no_formula
    elif decision.formula is not None and low <= decision.formula <= high:
        decision.source = "formula"
    else:
        raise Refusal(Fault.FORMULA_WILD, f"{decision.formula:g}, outside {low:g} to {high:g}")


def _take_model(
    case: Case, answer: float | Finding, decision: Decision, no_formula: Refusal | None
) -> Finding | None:
    """Records the model's result, and returns the objection to it if there is one."""
    if isinstance(answer, Finding):
        return answer
    line = case.line
    if not math.isfinite(answer):
        return Finding.of(Fault.MODEL_WILD, str(answer))
    if line.mill and isinstance(case.card, Card) and case.card.form == "absolute":
        answer -= case.inputs.number(line.mill.target)
    decision.model = answer
    low, high = line.setpoint.limits
    if not low <= answer <= high:
        return Finding.of(Fault.MODEL_WILD, f"{answer:g}, outside {low:g} to {high:g}")
    if line.max_gap is None:
        return None
    if decision.formula is None:  # a line with a formula takes no model result that it cannot cross-check
        return no_formula.finding if no_formula and line.setpoint.formula else None
    if abs(answer - decision.formula) > line.max_gap:
        return Finding.of(Fault.MODEL_FAR, f"{answer:.1f} against {decision.formula:.1f}")
    return None


def _apply_law(case: Case, decision: Decision) -> None:
    line, centre = case.line, decision.prediction
    assert centre is not None
    if line.mill:
        decision.trim = trim = _trim(case, line.mill, decision, centre)
        decision.setpoint = [preset + step for preset, step in zip(trim.preset, trim.trim, strict=True)]
        centre = trim.crown_before
    else:
        decision.setpoint = centre
    if line.heater:
        decision.reference_speed = case.inputs.number(line.heater.speed)
        decision.speed_slope = line.heater.speed_slope
    if (
        decision.source == "model"
        and isinstance(case.card, Card)
        and case.card.interval
        and centre is not None
    ):
        decision.interval = centre - case.card.interval, centre + case.card.interval


def _trim(case: Case, law: Bending, decision: Decision, error_um: float) -> Trim:
    inputs, situation = case.inputs, case.situation
    before, blocked = inputs.number(law.target) + error_um, bending.blocked_stands(law, inputs)
    if blocked:  # such a stand's thickness and gain mean nothing, so the mill is not even set up
        presets = bending.presets(law, inputs, blocked)
        return Trim(presets, [0.0] * len(presets), 0.0, before, before, "a stand is dummied or in manual")
    mill = bending.set_up(law, inputs)
    aim = law.aim if decision.source == "model" else law.formula_aim
    stops = [hold for hold in situation.holds if hold.fault.consequence == "no trim"]
    trims, binding = [0.0] * len(mill.stands), situation.no_trim
    if binding is None and situation.step:
        # The same size either way, so that the direction stays a matter of chance.
        size = min(abs(situation.step.change_um), mill.reach())
        trims, binding = mill.trim(math.copysign(size, situation.step.change_um))[0], "step test"
        stops = [Finding.of(Fault.STEP_TEST, f"step {situation.step.number}")]
    elif binding is None:
        rules = {
            "trimming has stopped": bool(stops),
            "the formula does not trim": not aim,
            "dead band": abs(error_um) <= law.dead_band_um,
        }
        binding = next((name for name, applies in rules.items() if applies), None)
    if binding is None:
        trims, binding = mill.trim(-aim * error_um)
    decision.findings += stops
    effect = mill.crown_change(trims)
    return Trim([stand.preset_kn for stand in mill.stands], trims, effect, before, before + effect, binding)
