"""Turns a request's raw values into engineering values, and sets aside those that cannot be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from millside.config.inputs import InputRules
from millside.core.faults import Fault, Finding, Refusal
from millside.core.records import Request, Situation, Value
from millside.text import LOW_CODES, category_text


@dataclass
class Inputs:
    good: dict[str, Value] = field(default_factory=dict)
    bad: dict[str, Finding] = field(default_factory=dict)
    underived: Finding | None = None  # why derived inputs are missing, which is no sensor's fault

    @classmethod
    def of(cls, request: Request) -> "Inputs":
        """The request must have been converted."""
        return cls({name: v for name, v in request.values.items() if v is not None}, request.flaws)

    def get(self, name: str) -> Value:
        if name in self.good:
            return self.good[name]
        if finding := self.bad.get(name) or self.underived:
            raise Refusal(finding.fault, finding.detail)
        raise Refusal(Fault.INPUT_BAD, f"{name} is not available")

    def number(self, name: str) -> float:
        value = self.get(name)
        if isinstance(value, str):
            raise Refusal(Fault.INPUT_TYPE, f"{name} is the text {value!r}, not a number")
        return value

    def text(self, name: str) -> str:
        return category_text(self.get(name))

    def within(self, situation: Situation) -> "Inputs":
        """With the derived inputs added and the frozen ones set aside. A mapped tag outranks a derivation."""
        bad = self.bad | {name: Finding.of(Fault.INPUT_FROZEN, name) for name in situation.frozen}
        good = situation.derived | self.good
        if bad:
            good = {name: value for name, value in good.items() if name not in bad}
        incomplete = (each for each in situation.restrictions if each.fault is Fault.HISTORY_INCOMPLETE)
        return Inputs(good, bad, next(incomplete, None))


def convert(tags: Mapping[str, InputRules], request: Request) -> Request:
    """The request in engineering units, with its verdicts. Its meaning no longer rests on the line file."""
    converted = replace(request, values={}, flaws={}, raw={})
    for name, tag in tags.items():
        raw = request.values.get(name)
        result = request.flaws.get(name) or engineering_value(name, tag, raw)
        if isinstance(result, Finding):
            converted.flaws[name] = result
        else:
            converted.values[name] = result
        if result != raw:
            converted.raw[name] = raw
    return converted


def engineering_value(name: str, tag: InputRules, raw: Value | None) -> Value | Finding:
    if raw is None or raw == "":
        return Finding.of(Fault.INPUT_BAD, f"{name} is empty")
    if tag.map:
        meaning = tag.meaning(raw)
        if meaning is None:
            return Finding.of(Fault.INPUT_BAD, f"{name} has the code {category_text(raw)}, which `map` lacks")
        return meaning
    if isinstance(raw, str):
        return Finding.of(Fault.INPUT_TYPE, f"{name} is the text {raw!r}, not a number") if tag.range else raw
    if raw in LOW_CODES and not (tag.range or tag.category):
        return Finding.of(Fault.INPUT_BAD, f"{name} is {raw:g}, which is no reading")
    value = raw * tag.scale + tag.offset
    if not math.isfinite(value):
        return Finding.of(Fault.INPUT_BAD, f"{name} is {value}")
    if tag.range and not inside(value, *tag.range):
        low, high = tag.range
        return Finding.of(Fault.INPUT_RANGE, f"{name} is {value:g}, outside {low:g} to {high:g}")
    return category_text(value) if tag.category else value


def widened(low: float, high: float) -> tuple[float, float]:
    """A REAL holds 0.3 as 0.30000001, which must not fall outside a range that ends at 0.3."""
    return low - 2e-7 * abs(low), high + 2e-7 * abs(high)


def inside(value: float, low: float, high: float) -> bool:
    if not low <= value <= high:
        low, high = widened(low, high)
    return low <= value <= high
