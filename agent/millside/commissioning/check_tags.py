"""Reads every mapped tag once, and judges it as the agent would. It writes nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from millside.config.inputs import InputRules
from millside.core.diagnosis import Level
from millside.core.faults import Fault, Finding, Refusal
from millside.core.inputs import Inputs, engineering_value
from millside.core.line import Line
from millside.core.model_card import Card, CardInput
from millside.core.products import model_row, product_of
from millside.core.records import Value, follows
from millside.plc.driver import Driver, Reading
from millside.plc.inspection import TypeRules, inspect, never_a_word
from millside.plc.layout import plc_tags
from millside.plc.protocols import own_checks
from millside.plc.tags import Group
from millside.plc.values import INTEGERS, fitted, identity, trigger_value
from millside.plc.variables import Variable, read_variables

SLIPS = {
    1000: "a prefix, such as m for mm or MN for kN",
    9.81: "tonnes for kN",
    19.62: "tonnes a side for kN",
    2: "one side for both",
    60: "seconds for minutes",
    100: "a share for %",
    10: "an integer in tenths",
}
UNIT_SLIP = "likely a unit slip"
KELVIN = 273.15
NEAR = 0.2  # a value within this share of a range's end is more likely a new product than a slip


@dataclass
class TagCheck:
    key: str
    node: str
    type: str
    access: str
    status: str
    value: Any  # as the PLC holds it
    scaled: Value | None = None  # where scale or offset make it another
    trained: tuple[float, float] | tuple[str, ...] | None = None
    level: Level = "ok"
    note: str = ""


async def check_tags(driver: Driver, line: Line, card: Card | None) -> list[TagCheck]:
    mapped = plc_tags(line)
    variables = await read_variables(driver, {tag.written: "" for tag in mapped})
    checked = [
        (_row(key, variable, index), variable)
        for tag, variable in zip(mapped, variables, strict=True)
        for key, index in tag.keys.items()
    ]
    by_key = {row.key: row for row, _ in checked}
    (trigger,) = await driver.read([line.plc.trigger])
    inputs = Group(driver, line.plc.inputs)
    results = Group(driver, line.plc.result_tags)
    filled = bool(trigger_value(trigger))
    judge_values(inputs.tags, await inputs.read(), "inputs", by_key, line, card, filled)
    judge_values(results.tags, await results.read(), "result", by_key, line, None, filled=False)
    _, problems = await inspect(driver, line, answering=line.plc.outputs is not None)
    unfit = {(key, line.plc.in_full(tag)): why for (key, tag), why in problems.items()}
    rules = TypeRules(line)
    for row, variable in checked:
        why = unfit.get((row.key, line.plc.in_full(variable.node))) or rules.unfit(row.key, variable.tag_type)
        if not variable.type and not row.status.startswith("Good"):
            row.level, row.note = "fail", f"the PLC has no such variable ({row.status})"
        elif why:
            row.level, row.note = "fail", f"{variable.node} {why}"
        elif row.level == "ok" and not row.status.startswith("Good") and not row.key.startswith("outputs."):
            row.level, row.note = "fail", "it cannot be read"
    for key, level, note in _breaches({row.key: variable for row, variable in checked if row.level == "ok"}):
        by_key[key].level, by_key[key].note = level, note
    strays = [key for key, row in by_key.items() if UNIT_SLIP in row.note]
    for key, found in (await own_checks(line).of_tags(driver, line, strays)).items():
        row = by_key[key]
        row.note = row.note.partition(f"; {UNIT_SLIP}")[0]  # a scale would only hide a wrong address or type
        row.level = "fail" if row.level == "fail" else found.level
        row.note = "; ".join(filter(None, (row.note, found.text)))
    return [row for row, _ in checked]


def _breaches(tags: dict[str, Variable]) -> Iterator[tuple[str, Level, str]]:
    """What one read shows of a PLC that does not keep the contract."""
    trigger, coil = tags.get("trigger"), tags.get("coil_id")
    coil_id = identity(Reading(coil.value)) if coil else ""
    if trigger and trigger.value and coil and not coil_id:
        yield "coil_id", "fail", "the PLC asks with no coil id: it must write that first, and hold it"
    if (echo := tags.get("outputs.coil_id")) and not _can_echo(coil_id, echo):
        yield "outputs.coil_id", "fail", f"it is {echo.type_text}, which cannot hold the coil id {coil_id}"
    if not trigger or trigger.type not in INTEGERS:
        return
    count, top = trigger.value, INTEGERS[trigger.type][-1]
    if (begin := tags.get("begin")) and begin.value != count and not follows(count, begin.value):
        note = f"it is {begin.value}, and must be the trigger's {count} or the next count"
        yield "begin", "fail", f"{note}: check both {begin.node} and {trigger.node}"
    ack = tags.get("ack.sequence")
    if ack and ack.value not in (0, count) and not follows(ack.value, count):
        note = f"it is {ack.value}, and names neither request {count} nor the one before"
        yield "ack.sequence", "warn", note
    if (sequence := tags.get("outputs.sequence")) and INTEGERS[sequence.type][-1] < top:
        yield "outputs.sequence", "warn", f"it is {sequence.type}, and the trigger can count to {top}"


def _can_echo(coil_id: str, echo: Variable) -> bool:
    try:
        return identity(Reading(fitted(coil_id, echo.tag_type))) == coil_id
    except (ValueError, OverflowError):
        return False


def _row(key: str, variable: Variable, index: int | None) -> TagCheck:
    value, node = variable.value, variable.node
    if index is not None:
        value = value[index] if isinstance(value, list) and index < len(value) else None
        node = f"{node}[{index}]"
    return TagCheck(key, node, variable.type_text, variable.access, variable.status, value)


def judge_values(
    tags: Mapping[str, InputRules],
    read: tuple[Mapping[str, Value | None], Mapping[str, Finding]],
    section: str,
    rows: dict[str, TagCheck],
    line: Line,
    card: Card | None,
    filled: bool,
) -> None:
    """Until the PLC has `filled` them, tags hold zeros, which prove nothing."""
    values, flaws = read
    specs = {spec.name: spec for spec in card.inputs} if card else {}
    for name, tag in tags.items():
        row, raw, spec = rows[f"{section}.{name}"], values[name], specs.get(name)
        if raw is not None:
            row.value = raw  # the very reading that is judged
        if isinstance(raw, float) and tag.is_scaled:
            row.scaled = raw * tag.scale + tag.offset
        row.trained = (spec.categories or _trained_span(spec)) if spec else None
        result = flaws.get(name) or engineering_value(name, tag, raw)
        if isinstance(result, Finding):
            excused = not filled and result.fault != Fault.INPUT_TYPE and not raw
            row.level, row.note = "fail", result.detail
            if excused:
                row.level, row.note = "warn", f"{result.detail}; the PLC may not have filled it yet"
        elif spec and isinstance(raw, float) and not tag.map and (why := never_a_word(spec.categories or ())):
            row.level, row.note = "fail", f"{row.node} {why}"
        elif card and spec:
            _judge_for_model(row, line, card.model_copy(update={"inputs": (spec,)}), result)
        if isinstance(raw, float) and (slip := unit_slip(raw, tag, spec)):
            possible = tag.range and not isinstance(result, Finding)  # such as a line that crawls
            row.level = "warn" if possible else "fail"
            row.note = f"{row.note or 'far from its training range'}; {slip}"


def _judge_for_model(row: TagCheck, line: Line, card: Card, value: Value) -> None:
    """`card` has this one input."""
    inputs = Inputs({card.inputs[0].name: value})
    try:
        if untrained_input := product_of(line, card, inputs, model_row(card, inputs)).untrained:
            row.level, row.note = "warn", untrained_input.detail
    except Refusal as refusal:
        untrained = refusal.finding.fault == Fault.INPUT_UNTRAINED
        row.level, row.note = "warn" if untrained else "fail", refusal.finding.detail


def _trained_span(spec: CardInput | None) -> tuple[float, float] | None:
    if spec is None or spec.categories is not None or spec.low is None or spec.high is None:
        return None
    return spec.low, spec.high


def unit_slip(raw: float, tag: InputRules, spec: CardInput | None) -> str | None:
    """The common conversion that would bring a stray value into its trained, or else physical, range.

    The unit that slipped may as well be the history's. So a `scale` is named only for an impossible value.
    """
    value, trained = raw * tag.scale + tag.offset, _trained_span(spec)
    span = trained or tag.range
    if not span or not raw or span[0] - NEAR * abs(span[0]) <= value <= span[1] + NEAR * abs(span[1]):
        return None
    middle, half = (span[0] + span[1]) / 2, (span[1] - span[0]) / 2
    half += NEAR * abs(middle) if spec and spec.steady else 0  # its training range says little
    slips = {factor: cause for slip, cause in SLIPS.items() for factor in (slip, 1 / slip)}
    fitting = [factor for factor in slips if abs(value * factor - middle) <= half]
    fitting.sort(key=lambda factor: abs(value * factor - middle))
    if tag.scale != 1 and abs(raw - middle) <= half:
        fitting, slips = [1 / tag.scale], {1 / tag.scale: "the tag's own scale"}
    elif tag.range and not tag.range[0] <= value <= tag.range[1]:
        cures = [
            (value * each, f"({slips[each]}), try scale: {tag.scale * each:.6g}") for each in fitting[:2]
        ]
        cures += [(value + k, f"(kelvin and °C), try offset: {tag.offset + k:g}") for k in (KELVIN, -KELVIN)]
        said = [f"if it is really {right:.4g} {cure}" for right, cure in cures if abs(right - middle) <= half]
        return f"{UNIT_SLIP}: {'; '.join(said)}" if said else None
    if not fitting:
        return None
    said = [f"{UNIT_SLIP}, by a factor of {fitting[0]:.4g} ({slips[fitting[0]]})"]
    if trained:
        said.append(
            f"If the line really has {value:.4g}, give the history its `column_scale` and train again"
        )
    return ". ".join([*said, f"If it really has {value * fitting[0]:.4g}, correct the tag's `scale`"])
