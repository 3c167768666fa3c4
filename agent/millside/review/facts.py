"""What the review keeps of each request."""

import math
from contextlib import suppress
from dataclasses import asdict

from millside.core.coil import Coil
from millside.core.faults import Fault, Refusal
from millside.core.formula import Calculation
from millside.core.inputs import Inputs, engineering_value, inside
from millside.core.line import Line
from millside.core.records import Decision
from millside.core.scores import score
from millside.core.source import next_source
from millside.core.verdict import in_tolerance, verdict_of, window_of
from millside.journal.database import Entry
from millside.text import category_text

NOT_FOR_US = {Fault.NOT_APPLICABLE, Fault.TOO_SLOW}
BY_CHOICE = {Fault.FALLBACK_ON, Fault.NO_MODEL}


def facts_of(line: Line, entry: Entry, coil: Coil) -> dict[str, str | bool | float | None]:
    """Only a number may be None."""
    decision, trim = entry.decision, entry.decision.trim
    obstacles = [each for each in decision.findings if next_source([each], has_formula=True) != "model"]
    within, window, reading = in_tolerance(line, coil), window_of(line, coil), line.law.reading(coil)
    scored, effect = score(line, coil), trim.effect if trim else 0.0
    if trim:  # today's gains count, since a step test may have corrected them
        with suppress(Refusal, ValueError):  # unless the line file now has other inputs or stands
            effect = line.law.trim_effect(Inputs.of(decision.request), trim.trim)
    return asdict(scored) | {
        "id": entry.id,
        "time": decision.request.time,
        "live": decision.mode == "live",
        "wanted": NOT_FOR_US.isdisjoint(each.fault for each in obstacles),
        "served": decision.source != "none" and all(each.fault in BY_CHOICE for each in obstacles),
        "applied": entry.applied,
        "by_hand": decision.source != "none" and not entry.applied,  # though Millside had an answer
        "stepped": decision.step is not None,
        "obsolete": _is_obsolete(line, decision, coil),
        "bundle": decision.bundle or "",
        "source": decision.source,
        "fate": entry.fate,
        "obstacle": obstacles[0].reason if obstacles else "",
        "grade": grade_of(line, decision),
        "probation": decision.product if coil.is_new_product else "",
        "on_trial": None if decision.model is None or scored.truth is None else decision.model - scored.truth,
        "binding": trim.binding if trim else "",
        "effect": effect,  # whether it was applied or not
        "untrimmed": None if scored.truth is None else scored.truth + coil.trim_effect - effect,  # if it was
        "verdict": verdict_of(line, coil),
        "doubt": coil.doubt or "",
        "in_tolerance": None if within is None else float(within),
        "miss": reading - window[1] if window and reading is not None and within is not None else None,
        "half_width": (decision.interval[1] - decision.interval[0]) / 2 if decision.interval else None,
        "correction": decision.on_the_gauges_word if decision.correction else None,
        "authority": decision.situation.authority,
        "latency_ms": entry.delivery.latency_ms if entry.delivery else None,
    }


def _is_obsolete(line: Line, decision: Decision, coil: Coil) -> bool:
    """Whether today's line file gives this request other inputs or another formula, or forbids its answer."""
    values, raw = decision.request.values, decision.request.raw
    for name, rules in line.inputs.items():
        if name in values and engineering_value(name, rules, raw.get(name, values[name])) != values[name]:
            return True
    inputs = Inputs.of(decision.request).within(decision.situation)
    formula = None
    with suppress(Refusal):
        formula = Calculation(line.law.formula, inputs).total() if line.law.formula else None
    if formula is None:
        differs = decision.formula is not None
    elif decision.formula is None:  # a check may have withheld it, but then only a new product gets the model
        differs = decision.source == "model" and not coil.is_new_product
    else:
        differs = not math.isclose(formula, decision.formula, abs_tol=1e-6)
    return differs or not _is_allowed(line, decision, inputs)


def _is_allowed(line: Line, decision: Decision, inputs: Inputs) -> bool:
    if decision.prediction is None:
        return True
    try:
        line.law.check_applicable(inputs)
    except Refusal:
        return False
    own, rules = decision.prediction - decision.stepped - (decision.corrected_by or 0), line.model
    if decision.source == "model":
        if rules.max_gap and decision.formula is not None and abs(own - decision.formula) > rules.max_gap:
            return False
        if rules.max_correction is not None and (decision.situation.authority or 0) > rules.max_correction:
            return False
    return inside(decision.prediction, *line.law.limits)


def grade_of(line: Line, decision: Decision) -> str:
    """Its classes: the model's inputs that are text, or that the line file or the bundle takes as codes."""
    classes, product = [], f", {decision.product}"
    for name, rules in line.inputs.items():
        value = decision.request.values.get(name)
        is_class = isinstance(value, str) or rules.category or f", {name} " in product
        if value is not None and rules.model and is_class:
            classes.append(category_text(value))
    return " ".join(classes)
