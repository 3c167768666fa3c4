"""Why a coil got its setpoint, in plain words."""

from millside.core.account import Fate
from millside.core.coil import Coil
from millside.core.faults import Fault
from millside.core.formatting import number_text, rough_text, setpoint_text
from millside.core.line import Line
from millside.core.records import Decision, Value
from millside.core.verdict import in_tolerance, verdict_of, window_of
from millside.journal.database import Entry, Journal
from millside.journal.queries import judged_between
from millside.system import clock

DELIVERIES = {
    "written": "The answer was written to the PLC",
    "not written": "Nothing was written to the PLC. The answer was ready",
    "failed": "The write to the PLC failed",
    "superseded": "A newer request came, so this answer was dropped",
}
READINGS = {True: "Its reading is inside", False: "Its reading is outside", None: "It has no reading for"}


def explain(
    line: Line, journal: Journal, entry: Entry, line_hash: str | None = None
) -> list[tuple[str, list[str]]]:
    """Headings, each with its sentences. `line_hash` is that of the file behind `line`."""
    decision = entry.decision
    record = [f"Journal id {entry.id}, bundle {decision.bundle or 'none'}, line file {decision.line_hash}."]
    if line_hash not in (None, decision.line_hash):
        record.append("The line file has changed since.")
    [(_, coil, _)] = judged_between(line, journal, entry.id, entry.id)
    return [
        ("Answer", _answer(line, entry)),
        ("Why", _why(line, decision)),
        ("What the PLC did", _afterwards(line, entry) + _verdict(line, coil)),
        ("Inputs", _inputs(decision)),
        ("Record", record),
    ]


def _answer(line: Line, entry: Entry) -> list[str]:
    """A setpoint that the coil did not get is never said to be its setpoint."""
    decision, fate = entry.decision, entry.fate
    when, coil = clock.local(decision.request.time), f"coil {decision.request.coil_id}"
    setpoint = setpoint_text(decision.setpoint, line.unit)
    if fate is Fate.NO_SETPOINT:
        return [f"At {when}, {coil} got {setpoint}.", fate.sentence]
    if entry.applied:
        got = f"At {when}, {coil} got {setpoint} from the {decision.source}."
        return [got, *line.law.explain_outputs(decision)]
    return [fate.sentence, f"At {when}, the {decision.source} recommended {setpoint} for {coil}."]


def _why(line: Line, decision: Decision) -> list[str]:
    faults = [finding for finding in decision.findings if finding.fault not in (Fault.OK, Fault.SHADOW)]
    sentences = [str(finding) for finding in faults] or ["Every check passed, so the model was used."]
    words, unit = line.law.words, line.predicted_unit
    for source, value in (("model", decision.model), ("formula", decision.formula)):
        if value is not None:
            used = "" if source == decision.source else " That was not used."
            gave = words.prediction.format(setpoint_text(value, unit))
            sentences.append(f"The {source} gave {gave}.{used}")
        if source == "model" and value is not None and (amount := decision.corrected_by) is not None:
            baseline = decision.correction.baseline if decision.correction else 0.0
            parts = f"model {number_text(value - amount)}"
            parts += f", {baseline:+.3g} for the baseline" if baseline else ""
            sentences.append(f"That is {parts}, {amount - baseline:+.3g} from the latest coils.")
    if decision.correction and decision.correction.withheld:
        more = rough_text(abs(decision.correction.withheld), unit)
        sentences.append(f"The results asked for {more} more, which its authority or the limits forbid.")
    if decision.stepped:
        sentences.append(f"A step test added {setpoint_text(decision.stepped, unit)}.")
    sentences += [f"In table {name}, {row}." for name, row in decision.table_rows.items()]
    if decision.interval:
        low, high = number_text(decision.interval[0]), setpoint_text(decision.interval[1], unit)
        sentences.append(f"Nine times in ten, the {words.interval} is between {low} and {high}.")
    sentences += line.law.explain_step(decision)
    if faults and faults[0].fault.health:
        sentences.append(f"What to do: {faults[0].fault.action}")
    return sentences


def _afterwards(line: Line, entry: Entry) -> list[str]:
    delivery, outcome = entry.delivery, entry.outcome
    sentences = ["The agent stopped before it could record whether this answer was written."]
    if delivery:
        detail = f": {delivery.detail}" if delivery.detail else ""
        sentences = [f"{DELIVERIES[delivery.state]} {delivery.latency_ms:.1f} ms after the request{detail}."]
    sentences.append(entry.fate.sentence)
    if entry.fate is Fate.UNDELIVERED and entry.ack is None:
        sentences.append(
            "The PLC has not confirmed that. If only its reply was lost, it may have the answer."
        )
    if outcome and outcome.quality is not None:
        sentences.append(f"Its quality was {number_text(outcome.quality)}.")
    if outcome and outcome.measured is None and outcome.quality is None:
        sentences.append("The coil ended with no measurement.")
    elif outcome and outcome.measured is not None:
        what = line.law.words.result
        sentences.append(f"{what} was {setpoint_text(outcome.measured, line.predicted_unit)}.")
    return sentences


def _verdict(line: Line, coil: Coil) -> list[str]:
    if not (verdict := verdict_of(line, coil)):
        return []
    marked = ["It was marked as not good."] if coil.outcome and coil.outcome.spoilt else []
    if coil.doubt:
        return [f"That result is not believed: {coil.doubt}.", *marked]
    sentences = [f"The coil came out {verdict.lower()}.", *marked]
    if window := window_of(line, coil):
        low, _, high = map(number_text, window)
        sentences.append(f"{READINGS[in_tolerance(line, coil)]} the window of {low} to {high}.")
    return sentences


def _value_text(value: Value | None) -> str:
    if value is None:
        return "no value"
    return value if isinstance(value, str) else f"{value:g}"


def _inputs(decision: Decision) -> list[str]:
    request = decision.request
    sentences = []
    for name, value in request.values.items():
        raw = request.raw.get(name, value)
        held = "" if raw == value else f" (the tag held {_value_text(raw)})"
        frozen = " - frozen" if name in decision.situation.frozen else ""
        sentences.append(f"{name} = {_value_text(value)}{held}{frozen}")
    for name, flaw in request.flaws.items():
        sentences.append(f"{name} = {_value_text(request.raw.get(name))} - not used: {flaw.detail}")
    for name, value in decision.situation.derived.items():
        if name not in request.values:
            sentences.append(f"{name} = {value:g} (derived)")
    return sentences
