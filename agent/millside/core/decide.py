"""One coil's decision: the model, else the formula, else no recommendation.

The model runs elsewhere, so there are two steps: `open_case` gives its row, and `decide` takes its answer.
"""

import math
from dataclasses import dataclass, replace

from millside.core.coil_table import correction_limit
from millside.core.correction import Correction
from millside.core.faults import Fault, Finding, Refusal
from millside.core.formula import Calculation
from millside.core.inputs import Inputs, model_row
from millside.core.line import Line
from millside.core.live import unfit_for_live
from millside.core.model_card import Card
from millside.core.plausibility import check_formula_inputs
from millside.core.records import Decision, Request, Situation
from millside.core.scores import capped
from millside.core.source import next_source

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


def decide(case: Case, answer: float | Finding, correction: Correction | None = None) -> Decision:
    """`answer` is the model's own result for `case.row`, or why there is none."""
    decision = Decision(case.request, case.situation, case.line.mode)
    try:
        check_applicable(case.line, case.inputs, case.request.refusal)
        _choose(case, answer, correction, decision)
        _apply_law(case, decision)
    except Refusal as refusal:
        withdraw(decision, refusal.finding)
    if not decision.findings:
        decision.findings.append(Finding.of(Fault.OK if decision.valid else Fault.SHADOW))
    decision.findings += _about_the_correction(case, decision)
    return decision


def withdraw(decision: Decision, why: Finding) -> None:
    """Turns a decision into no recommendation."""
    decision.source = "none"
    decision.setpoint = decision.trim = decision.interval = None
    decision.outputs = {}
    # Where the formula is only missing, the reason that counts is why the model did not answer.
    position = len(decision.findings) if why.fault is Fault.NO_FORMULA else 0
    if why in decision.findings:
        decision.findings.remove(why)
    decision.findings.insert(position, why)


def check_applicable(line: Line, inputs: Inputs, refusal: Finding | None = None) -> None:
    """Refuses the coils that get no recommendation from either source."""
    if refusal:
        raise Refusal(refusal.fault, refusal.detail)
    line.law.check_applicable(inputs)
    if line.law.formula and line.law.formula.classes:
        Calculation(line.law.formula, inputs).class_intercept()


def _choose(case: Case, answer: float | Finding, correction: Correction | None, decision: Decision) -> None:
    low, high = case.line.law.limits
    no_formula = None
    try:
        _work_out_formula(case, decision)
    except Refusal as refusal:
        no_formula = refusal

    decision.findings += [each for each in case.situation.restrictions if each.fault.consequence == "formula"]
    if isinstance(case.card, Card) and (unfit := unfit_for_live(case.line, case.card)):
        decision.findings.append(unfit)
    source = next_source(decision.findings, has_formula=case.line.law.formula is not None)
    objection = _take_model(case, answer, decision, no_formula) or _correct(case, correction, decision)
    if objection and objection not in decision.findings:
        decision.findings.append(objection)

    # These come last, so that both sources are worked out and can still be scored.
    for rule in case.situation.restrictions:
        if rule.fault.consequence == "no answer":
            raise Refusal(rule.fault, rule.detail)
    if source == "model" and not objection:
        decision.source = "model"
    elif no_formula:
        raise no_formula
    elif decision.formula is not None and low <= decision.formula <= high:
        decision.source = "formula"
    else:
        raise Refusal(Fault.FORMULA_WILD, f"{decision.formula:g}, outside {low:g} to {high:g}")


def _work_out_formula(case: Case, decision: Decision) -> None:
    formula = case.line.law.formula
    if formula is None:
        raise Refusal(Fault.NO_FORMULA)
    check_formula_inputs(case.line, case.card if isinstance(case.card, Card) else None, case.inputs)
    calculation = Calculation(formula, case.inputs)
    decision.formula = calculation.total()
    decision.table_rows = {name: str(row) for name, row in calculation.rows.items()}


def _take_model(
    case: Case, answer: float | Finding, decision: Decision, no_formula: Refusal | None
) -> Finding | None:
    """Records the model's result, and returns the objection to it if there is one."""
    if isinstance(answer, Finding):
        return answer
    line = case.line
    if not math.isfinite(answer):
        return Finding.of(Fault.MODEL_WILD, str(answer))
    if isinstance(case.card, Card) and case.card.form == "absolute":
        answer -= _aim(case)
    decision.model = answer
    low, high = line.law.limits
    if not low <= answer <= high:
        return Finding.of(Fault.MODEL_WILD, f"{answer:g}, outside {low:g} to {high:g}")
    if decision.formula is None:  # a line with a formula takes no model result that it cannot cross-check
        return no_formula.finding if no_formula and line.law.formula else None
    if abs(answer - decision.formula) > line.max_gap:
        return Finding.of(Fault.MODEL_FAR, f"{answer:.1f} against {decision.formula:.1f}")
    return None


def _correct(case: Case, correction: Correction | None, decision: Decision) -> Finding | None:
    """Corrects the answer after its checks, so that a large correction is not taken for a wild model.

    Returns the objection to a model that must not answer without its correction.
    """
    assert isinstance(case.card, Card) and decision.model is not None
    if correction and math.isfinite(correction.amount):
        low, high = case.line.law.limits
        amount = capped(correction.amount, correction_limit(case.card, case.line))
        amount = max(low - decision.model, min(high - decision.model, amount))
        decision.model = max(low, min(high, decision.model + amount))
        decision.correction = replace(correction, amount=amount)
    if case.card.correction and case.card.correction.needed and decision.corrected_by is None:
        return Finding.of(Fault.MODEL_NEEDS_RESULTS)
    return None


def _about_the_correction(case: Case, decision: Decision) -> list[Finding]:
    """Alarms that change nothing about the answer."""
    correction, findings = decision.correction, []
    if correction is None or not isinstance(case.card, Card):
        return []
    if correction.stuck:
        findings.append(Finding.of(Fault.GAUGE_STUCK))
    elif correction.fading and case.line.learns_live:
        findings.append(Finding.of(Fault.RESULTS_OVERDUE))
    if 0 < correction_limit(case.card, case.line) <= abs(correction.amount):
        amount = f"{correction.amount:+.3g} {case.line.predicted_unit}".strip()
        findings.append(Finding.of(Fault.CORRECTION_AT_LIMIT, amount))
    return findings


def _apply_law(case: Case, decision: Decision) -> None:
    prediction = decision.prediction
    assert prediction is not None
    case.line.law.set_point(decision, prediction, case.inputs)
    if decision.source != "model" or not isinstance(case.card, Card):
        return
    if half_width := decision.correction.half_width if decision.correction else case.card.interval:
        centre = _aim(case) + prediction
        decision.interval = centre - half_width, centre + half_width


def _aim(case: Case) -> float:
    """The value from which the law's predictions count."""
    name = case.line.law.aim_input
    return case.inputs.number(name) if name else 0.0
