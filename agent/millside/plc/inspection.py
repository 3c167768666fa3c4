"""Whether a PLC's tags can do the jobs that the line file gives them. The agent and `tags check` ask here."""

from collections.abc import Sequence

from millside.core.faults import Fault
from millside.core.law import LawOutput
from millside.core.line import Line
from millside.plc.driver import Driver, TagType
from millside.plc.layout import choices, output_length, output_nodes, plc_tags
from millside.plc.values import INTEGERS, REALS, trigger_value
from millside.text import number_in

NUMBERS = (*INTEGERS, *REALS)
FLAGS = ("Boolean", *NUMBERS)
TEXT = ("String", "ByteString")
ACCEPTED = {  # any other output is a number, and any other key takes a flag, a number or text
    **dict.fromkeys(("begin", "ack.sequence", "outputs.sequence"), tuple(INTEGERS)),
    **dict.fromkeys(("coil_id", "result.coil_id", "outputs.coil_id"), (*NUMBERS, *TEXT)),
    **dict.fromkeys(
        ("fallback", "ack.accepted", "outputs.valid", "outputs.done", "outputs.heartbeat"), FLAGS
    ),
    "heartbeat": (*FLAGS, *TEXT, "DateTime"),
    "outputs.reason": ("String", *NUMBERS),
    "outputs.checksum": ("Int32", "UInt32", "Int64", "UInt64"),
}
LONGEST_REASON = max(len(fault.key) for fault in Fault)
TRIGGER_VALUES: dict[str, int | str] = {"Boolean": False, **dict.fromkeys(INTEGERS, 0)}

Problems = dict[tuple[str, str], str]  # why, by the key under `plc` and its tag


async def inspect(driver: Driver, line: Line, answering: bool) -> tuple[dict[str, TagType], Problems]:
    """Each output tag's type, and all that is wrong. The outputs count only if the agent is `answering`."""
    outputs = output_nodes(line) if answering else {}
    tags = [tag for group in outputs.values() for tag in group]
    types = dict(zip(tags, await driver.types(tags), strict=True))
    (trigger,) = await driver.read([line.plc.trigger])
    value = trigger_value(trigger)
    why = f"cannot be read: {trigger.why}" if value is None else _unfit_trigger(line, value, answering)
    found = {("trigger", line.plc.trigger): why}
    uses = [(tag.node, key) for tag in plc_tags(line) for key in tag.keys]
    for name, group in outputs.items():
        key = f"outputs.{name}"
        for tag in group:
            others = [other for node, other in uses if other != key and driver.overlap(node, tag)]
            shared = f"is also plc.{others[0]}, which {key} would overwrite" if others else None
            found[key, tag] = (
                _unfit_output(key, types[tag]) or _unfit_for_line(line, name, types[tag]) or shared
            )
    return types, {place: why for place, why in found.items() if why}


class TypeRules:
    """Which types can do a key's job. `tags check` refuses, and `--propose` never offers, any other."""

    def __init__(self, line: Line) -> None:
        self.line, self.sources = line, line.plc.sources
        self.words = {f"inputs.{name}": words for name, words in choices(line).items()}

    def unfit(self, key: str, kind: TagType) -> str | None:
        """Why a tag of this type cannot serve this key under `plc`, such as inputs.speed."""
        if key.startswith("outputs."):
            return _unfit_output(key, kind)
        value = self.sources.get(key)
        characters = kind.name == "Byte" and kind.length is not None and (not value or value.index is None)
        held = "String" if characters else kind.name
        if held not in ACCEPTED.get(key, (*FLAGS, *TEXT)):
            return f"is {held}, which cannot hold the {key.split('.', 1)[-1]}"
        if key == "trigger":
            return _unfit_trigger(self.line, TRIGGER_VALUES.get(held, "text"), answering=True)
        if value and held in TEXT and value.index is None:
            return f"is {held}, and its `range` needs a number" if value.range else None
        return never_a_word(self.words.get(key, [])) if value and not value.map else None


def never_a_word(words: Sequence[str]) -> str | None:
    """For a tag that holds a number, and is held against these."""
    if not words or any(number_in(word) is not None for word in words):
        return None
    return (
        f"holds a number, which is never {' or '.join(words[:3])}: "
        f"say what each code means, such as `map: {{1: {words[0]}}}`"
    )


def _unfit_output(key: str, kind: TagType) -> str | None:
    """Why this type cannot hold this output on any line."""
    if kind.missing:
        return f"cannot be read: {kind.missing}"
    if not kind.writable:
        return "is not writable"
    if kind.name not in ACCEPTED.get(key, NUMBERS):
        return f"is {kind.name}, which cannot hold the {key.removeprefix('outputs.')}"
    if key == "outputs.reason" and kind.capacity and kind.capacity < LONGEST_REASON:
        return f"holds {kind.capacity} characters, and a reason's name needs {LONGEST_REASON}"
    return None


def _unfit_trigger(line: Line, value: int | str, answering: bool) -> str | None:
    plc = line.plc
    outputs = plc.outputs if answering else None
    if isinstance(value, bool):
        if plc.begin:
            return "is a Boolean, and plc.begin goes only with a counter"
        if outputs and not outputs.done:
            return "is a Boolean, which is answered with outputs.done and not with outputs.sequence"
    elif outputs and outputs.done:
        return "must be a Boolean to be answered with outputs.done; a counter takes outputs.sequence"
    elif outputs and (isinstance(value, str) or plc.trigger == plc.coil_id):
        return "must be a Boolean or an integer counter of its own, to be answered"
    elif outputs and plc.ack and not plc.ack.sequence:
        return "is a counter, so plc.ack needs its sequence"
    return None


def _unfit_for_line(line: Line, name: str, kind: TagType) -> str | None:
    wanted = output_length(line, name)
    if kind.length != wanted and not (name == "coil_id" and kind.name == "Byte"):
        return f"has {kind.length or 'no'} elements, and needs {wanted or 'none'}"
    output = line.law.outputs().get(name)
    if output and kind.name in INTEGERS:
        lost = _lost_in_integer(output, line.plc.output_tags[name].scale, INTEGERS[kind.name])
        return lost and f"is {kind.name}, which cannot hold {lost} at this scale"
    return None


def _lost_in_integer(output: LawOutput, scale: float, integers: range) -> str | None:
    """What would not fit, or would be rounded by too much."""
    low, high = output.span
    if low == high:
        span, rounding = f"{low:g}", abs(round(low / scale) * scale - low)
    else:
        span, rounding = f"{low:g} to {high:g}", abs(scale) / 2
    if round(low / scale) not in integers or round(high / scale) not in integers:
        return span
    return f"{span} to within {output.precision:g}" if rounding > output.precision else None
