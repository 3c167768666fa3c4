"""Reads the records that release 0.1.0 wrote. They stay as they are, so an upgrade takes no time.

Their inputs are raw. So the journal keeps the scales of each line file that a command has used with it, by
the file's hash, and converts with those for ever.
"""

import hashlib
import json
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from millside.config.inputs import InputRules
from millside.core.faults import Fault, Finding
from millside.core.inputs import convert, engineering_value
from millside.core.line import Line
from millside.core.records import Decision, Request, Value
from millside.journal.bodies import adapter

OUTPUTS = ("reference_speed", "speed_slope")  # had keys of their own


class Scales(BaseModel):
    """What a line file says of its inputs."""

    inputs: dict[str, InputRules]
    roles: dict[str, list[str]]

    @classmethod
    def of(cls, line: Line) -> "Scales":
        keys = set(InputRules.model_fields)
        inputs = {name: InputRules(**rules.model_dump(include=keys)) for name, rules in line.inputs.items()}
        return cls(inputs=inputs, roles=line.law.roles())


@dataclass
class KnownFile:
    line_hash: str
    last_id: int  # the journal's, when the file was first seen
    scales: Scales


def hashes_in_either_mode(text: bytes) -> set[str]:
    """Going live changes a line file's hash, and none of its scales."""
    texts = (text, text.replace(b"mode: live", b"mode: shadow"), text.replace(b"mode: shadow", b"mode: live"))
    return {hashlib.sha256(each).hexdigest()[:16] for each in texts}


def read(number: int, kind: str, body: bytes, files: list[KnownFile]) -> Any:
    fields = json.loads(body)
    if kind == "decision":
        fields["outputs"] = {name: fields[name] for name in OUTPUTS if fields[name] is not None}
        fields["request"]["refusal"] = fields["request"]["void"]
        fields["situation"]["restrictions"] = fields["situation"]["holds"]
    elif kind == "outcome":  # that release believed the first result of a coil
        fields["corrects"] = False
        fields["unreadable"] = ["measured"] if fields["measured"] is None else []
    record = adapter(kind).validate_python(fields)
    if isinstance(record, Decision):
        for finding in (record.reason, *record.findings, *record.situation.restrictions):
            Fault.named(finding.reason)  # raises if the name is damaged
        record.request = _converted(number, record, files)
    return record


def _converted(number: int, decision: Decision, files: list[KnownFile]) -> Request:
    request = decision.request
    for file in files:
        if file.line_hash == decision.line_hash:
            return convert(file.scales.inputs, request)
    unknown = {name: _unknown(name) for name in request.values}
    scales = next((file.scales for file in files if file.last_id >= number), None)
    if scales is None:
        return replace(request, values={}, raw=request.values, flaws=unknown | request.flaws)
    # The record's own line file is gone. The next one's scales are used only where the record agrees.
    rules = scales.inputs
    doubts = {name: unknown[name] for name, raw in request.values.items() if _in_doubt(rules.get(name), raw)}
    stated = _stated(decision, scales.roles)
    converted = convert(rules, replace(request, flaws=doubts | request.flaws))
    flaws = {name: flaw for name, flaw in converted.flaws.items() if name not in stated}
    return replace(converted, values=converted.values | stated, raw=request.values, flaws=flaws)


def _in_doubt(rules: InputRules | None, raw: Value | None) -> bool:
    """Whether a number is as plausible with its scale as without it."""
    if rules is None or not rules.is_scaled:
        return False
    unscaled = rules.model_copy(update={"scale": 1, "offset": 0})
    return not isinstance(engineering_value("", unscaled, raw), Finding)


def _stated(decision: Decision, roles: dict[str, list[str]]) -> dict[str, Value]:
    """The inputs that the decision itself repeats in engineering units."""
    by_role: dict[str, list[Any]] = {}
    trim, prediction = decision.trim, decision.prediction
    if "reference_speed" in decision.outputs:
        by_role["speed"] = [decision.outputs["reference_speed"]]
    if trim and trim.crown_before is not None and prediction is not None:
        by_role["target"] = [round(trim.crown_before - prediction, 9)]
        by_role["preset"] = trim.preset
    pairs = (zip(roles.get(role, ()), values, strict=False) for role, values in by_role.items())
    return {name: value for pair in pairs for name, value in pair}


def _unknown(name: str) -> Finding:
    return Finding.of(Fault.INPUT_BAD, f"{name} was recorded under a line file whose scales are not known")
