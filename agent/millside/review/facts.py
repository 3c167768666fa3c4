"""What the review keeps of each request."""

from typing import NamedTuple

from millside.core.coil import Coil
from millside.core.faults import Fault
from millside.core.line import Line
from millside.core.records import Decision
from millside.core.scores import score
from millside.core.source import next_source
from millside.core.verdict import in_tolerance, verdict_of, window_of
from millside.journal.database import Entry
from millside.text import category_text

NOT_FOR_US = {Fault.NOT_APPLICABLE, Fault.TOO_SLOW}
BY_CHOICE = {Fault.FALLBACK_ON, Fault.NO_MODEL}


class Facts(NamedTuple):
    id: int
    time: float
    counts: bool  # false for the other requests of a coil that was asked about more than once
    live: bool
    wanted: bool  # it is of a kind that gets a recommendation
    served: bool  # no fault kept the line's first source from answering
    applied: bool
    stepped: bool  # it was part of a step test
    bundle: str
    source: str
    fate: str
    obstacle: str  # the first fault that ruled a source out
    grade: str
    probation: str  # its product, while that is on probation
    binding: str  # what decided the size of its trim
    verdict: str
    doubt: str
    in_tolerance: float | None
    miss: float | None  # its believed reading less its target
    truth: float | None  # this and the next three are its `Score`
    model: float | None
    formula: float | None
    plant: float | None
    half_width: float | None  # of the model's 90 % interval
    effect: float | None  # of its trim, applied or not
    correction: float | None  # the part that rests on the gauge's word
    authority: float | None
    latency_ms: float | None


def facts_of(line: Line, entry: Entry, coil: Coil, counts: bool) -> Facts:
    decision, scored = entry.decision, score(line, coil)
    faults = [finding.fault for finding in decision.findings]
    obstacles = [each for each in decision.findings if next_source([each], has_formula=True) != "model"]
    inside, window, reading = in_tolerance(line, coil), window_of(line, coil), line.law.reading(coil)
    return Facts(
        id=entry.id,
        time=decision.request.time,
        counts=counts,
        live=decision.mode == "live",
        wanted=NOT_FOR_US.isdisjoint(faults),
        served=decision.source != "none" and all(each.fault in BY_CHOICE for each in obstacles),
        applied=entry.applied,
        stepped=decision.step is not None,
        bundle=decision.bundle or "",
        source=decision.source,
        fate=entry.fate,
        obstacle=obstacles[0].reason if obstacles else "",
        grade=grade_of(line, decision),
        probation=decision.product if coil.is_new_product else "",
        binding=decision.trim.binding if decision.trim else "",
        verdict=verdict_of(line, coil),
        doubt=coil.doubt or "",
        in_tolerance=inside,
        miss=reading - window[1] if window and reading is not None and inside is not None else None,
        half_width=(decision.interval[1] - decision.interval[0]) / 2 if decision.interval else None,
        effect=decision.trim.effect if decision.trim else None,
        correction=decision.on_the_gauges_word if decision.correction else None,
        authority=decision.situation.authority,
        latency_ms=entry.delivery.latency_ms if entry.delivery else None,
        truth=scored.truth,
        model=scored.model,
        formula=scored.formula,
        plant=scored.plant,
    )


def grade_of(line: Line, decision: Decision) -> str:
    """Its classes: the model's inputs that are text, or that the line file or the bundle takes as codes."""
    classes, product = [], f", {decision.product}"
    for name, rules in line.inputs.items():
        value = decision.request.values.get(name)
        is_class = isinstance(value, str) or rules.category or f", {name} " in product
        if value is not None and rules.model and is_class:
            classes.append(category_text(value))
    return " ".join(classes)
