"""One coil's decision: the model, else the formula, else no recommendation.

The model runs elsewhere, so there are two steps: `open_case` gives its row, and `decide` takes its answer.
"""

import math
from dataclasses import dataclass, field, replace

from millside.core.authority import TOO_FAR, correction_limit
from millside.core.correction import Correction
from millside.core.faults import Consequence, Fault, Finding, Refusal
from millside.core.formatting import number_text, rough_text
from millside.core.formula import by_formula
from millside.core.inputs import Inputs
from millside.core.line import Line
from millside.core.live import unfit_for_live
from millside.core.model_card import Card
from millside.core.products import CLASS_IS_MISSING, Product, model_row, product_of
from millside.core.records import Decision, Request, Situation
from millside.core.scores import capped
from millside.core.source import next_source

NO_MODEL = Finding.of(Fault.NO_MODEL)
ONLY_ALARMS = (Fault.GAUGE_STUCK, Fault.RESULTS_OVERDUE, Fault.CORRECTION_AT_LIMIT)


@dataclass
class Case:
    line: Line
    card: Card | None
    request: Request
    situation: Situation
    inputs: Inputs
    row: list[float] | Finding  # or why the model is not asked
    product: Product = field(default_factory=Product)


def open_case(
    line: Line, card: Card | Finding, request: Request, inputs: Inputs, situation: Situation
) -> Case:
    """A finding in place of the card says why there is no model."""
    inputs = inputs.within(situation)
    if isinstance(card, Finding):
        return Case(line, None, request, situation, inputs, card)
    try:
        row = model_row(card, inputs)
        return Case(line, card, request, situation, inputs, row, product_of(line, card, inputs, row))
    except Refusal as refusal:
        return Case(line, card, request, situation, inputs, refusal.finding)


def decide(case: Case, answer: float | Finding, correction: Correction | None = None) -> Decision:
    """`answer` is the model's own result for `case.row`, or why there is none."""
    decision = Decision(case.request, case.situation, case.line.mode, product=case.product.name)
    try:
        if refused := case.request.refusal:
            raise Refusal(refused.fault, refused.detail)
        case.line.law.check_applicable(case.inputs)
        _choose(case, answer, correction, decision)
        _apply_law(case, decision)
    except Refusal as refusal:
        withdraw(decision, refusal.finding)
    if not decision.findings:
        decision.findings.append(Finding.of(Fault.OK if decision.valid else Fault.SHADOW))
    decision.findings += [each for each in case.situation.restrictions if each.fault in ONLY_ALARMS]
    return decision


def withdraw(decision: Decision, why: Finding) -> None:
    """Turns a decision into no recommendation."""
    decision.source = "none"
    decision.setpoint = decision.trim = decision.interval = None
    decision.outputs, decision.stepped = {}, 0.0
    # Where the formula is only missing, the reason that counts is why the model did not answer.
    position = len(decision.findings) if why.fault is Fault.NO_FORMULA else 0
    if why in decision.findings:
        decision.findings.remove(why)
    decision.findings.insert(position, why)


def _choose(case: Case, answer: float | Finding, correction: Correction | None, decision: Decision) -> None:
    no_formula = None
    try:
        decision.formula, decision.table_rows = by_formula(case.line, case.card, case.inputs)
    except Refusal as refusal:
        no_formula = refusal.finding
    decision.findings += [each for each in case.situation.restrictions if each.fault.consequence == "formula"]
    if case.card and (unfit := unfit_for_live(case.line, case.card)):
        decision.findings.append(unfit)
    source = next_source(decision.findings, has_formula=True)
    if isinstance(answer, Finding):
        objection: Finding | None = answer
    else:
        objection = _take_model(case, answer, correction, decision, no_formula)
        if case.product.untrained and not (correction and correction.proven):  # still on probation
            objection = case.product.untrained
    if objection and objection not in decision.findings:
        decision.findings.append(objection)

    # These come last, so that both sources are worked out and can still be scored.
    _refuse_for(case, "no answer")
    if source == "model" and not objection:
        _check_what_is_withheld(case, decision)
        decision.source = "model"
        return
    _refuse_for(case, "no formula")
    if no_formula:
        raise Refusal(no_formula.fault, no_formula.detail)
    _check_the_formula(case, decision, objection)
    decision.source = "formula"


def _refuse_for(case: Case, consequence: Consequence) -> None:
    for rule in case.situation.restrictions:
        if rule.fault.consequence == consequence:
            raise Refusal(rule.fault, rule.detail)


def _check_the_formula(case: Case, decision: Decision, objection: Finding | None) -> None:
    (low, high), quality, formula = case.line.law.limits, case.line.law.quality, decision.formula
    assert formula is not None
    if not low <= formula <= high:
        raise Refusal(Fault.FORMULA_WILD, f"{formula:g}, outside {low:g} to {high:g}")
    if quality is None or decision.model is None:
        return
    gap = abs(decision.model - formula)
    if objection and objection.fault is Fault.MODEL_WILD and gap <= case.line.max_gap:
        raise Refusal(objection.fault, objection.detail)  # both say that the coil is at the limits
    baseline = abs(decision.correction.baseline) if decision.correction else 0.0
    if min(baseline, gap) > TOO_FAR * quality.spoiling_distance:  # the formula follows no accepted shift
        raise Refusal(Fault.FORMULA_OFF, "this product's baseline has been moved")


def _take_model(
    case: Case, answer: float, correction: Correction | None, decision: Decision, no_formula: Finding | None
) -> Finding | None:
    """Records the model's corrected answer, and returns the objection to it if there is one."""
    assert case.card
    if not math.isfinite(answer):
        return Finding.of(Fault.MODEL_WILD, str(answer))
    if case.card.form == "absolute":
        answer -= _aim(case)
    decision.model = answer
    low, high = case.line.law.limits
    if not low <= answer <= high:
        return Finding.of(Fault.MODEL_WILD, f"{answer:g}, outside {low:g} to {high:g}")
    if correction and math.isfinite(correction.amount):
        decision.correction = _bounded(case, case.card, answer, correction)
        decision.model = max(low, min(high, answer + decision.correction.amount))
    return _cross_check(case, case.card, answer, decision, no_formula)


def _bounded(case: Case, card: Card, answer: float, correction: Correction) -> Correction:
    """Within the authority of its baseline, and such that the answer stays within the limits."""
    authority = case.situation.authority
    if authority is None:  # in a record of an earlier release
        authority = correction_limit(card, case.line)
    wanted = correction.amount + correction.withheld
    allowed = correction.baseline + capped(wanted - correction.baseline, authority)
    low, high = case.line.law.limits
    amount = max(low - answer, min(high - answer, allowed))
    return replace(correction, amount=amount, withheld=wanted - amount)


def _cross_check(
    case: Case, card: Card, answer: float, decision: Decision, no_formula: Finding | None
) -> Finding | None:
    """Of the model's own answer, so that a large correction is not taken for a wild model."""
    line, formula = case.line, decision.formula
    if formula is None:
        # A product may be beyond the formula. Where it fails for another reason, the inputs are in doubt.
        excuses = [*CLASS_IS_MISSING, Fault.NO_FORMULA]
        excuses += [Fault.INPUT_IMPLAUSIBLE] if case.product.untrained else []
        return no_formula if no_formula and no_formula.fault not in excuses else None
    seen = max(card.usual_gap, decision.correction.usual_gap if decision.correction else 0.0)
    if abs(answer - formula) > (line.model.max_gap or max(line.max_gap, seen)):
        return Finding.of(Fault.MODEL_FAR, f"{number_text(answer)} against {number_text(formula)}")
    return None


def _check_what_is_withheld(case: Case, decision: Decision) -> None:
    quality, withheld = case.line.law.quality, decision.correction.withheld if decision.correction else 0.0
    if quality and abs(withheld) > TOO_FAR * quality.spoiling_distance:
        at_a_limit = any(math.isclose(decision.model or 0, limit) for limit in case.line.law.limits)
        fault = Fault.MODEL_WILD if at_a_limit else Fault.CORRECTION_TOO_LARGE
        raise Refusal(fault, f"it needs {rough_text(abs(withheld), case.line.unit)} more")


def _apply_law(case: Case, decision: Decision) -> None:
    prediction, step, law = decision.prediction, case.situation.step, case.line.law
    assert prediction is not None
    low, high = law.limits
    # There must be room either way, so that the direction stays a matter of chance.
    if step and not law.gives_trims and low <= prediction - abs(step.change) <= high - 2 * abs(step.change):
        decision.stepped = step.change
        decision.findings.append(Finding.of(Fault.STEP_TEST, f"step {step.number}"))
    law.set_point(decision, prediction + decision.stepped, case.inputs)
    if decision.source != "model" or case.card is None:
        return
    if half_width := decision.correction.half_width if decision.correction else case.card.interval:
        centre = _aim(case) + prediction
        decision.interval = centre - half_width, centre + half_width


def _aim(case: Case) -> float:
    """The value from which the law's predictions count."""
    name = case.line.law.aim_input
    return case.inputs.number(name) if name else 0.0
