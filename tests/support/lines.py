"""Small lines, and a PLC's worth of calls into the core."""

from pathlib import Path

from millside.core.decide import decide
from millside.core.faults import Finding
from millside.core.model_card import Card, CardInput
from millside.core.records import Ack, Delivery, Outcome, Request
from millside.core.state import LineState
from millside.laws.bending.features import CAMPAIGN
from millside.linefile import parse_line

THICK = [20, 11.5, 7.4, 5.2, 4.0, 3.35, 3.0]
THIN = [18, 9.6, 5.7, 3.8, 2.8, 2.25, 2.0]
PRESETS = [1000.0] * 4 + [800.0] * 3
RANGES = [[100, 2300]] * 4 + [[100, 1800]] * 3
CARD = Card(model="test", inputs=(), form="error", scores={"rmse": 3.0})
WITH_TOTALS = CARD.model_copy(update={"inputs": tuple(CardInput(name=name) for name in CAMPAIGN)})
SIGNALS = {"url": "opc.tcp://127.0.0.1:1", "namespace": "urn:test", "trigger": "s=Seq", "coil_id": "s=Id"}


def line_of(inputs, results, setpoint, **more):
    result = {name: f"s=Res.{name}" for name in ("trigger", "coil_id", "measured", *results)}
    plc = SIGNALS | {"inputs": {name: f"s=Tag{k}" for k, name in enumerate(inputs)}, "result": result}
    return parse_line({"line": "test", "mode": "live", "plc": plc, "setpoint": setpoint} | more, Path())


def mill_line(ranges=RANGES, results=("length", "rolling_time", "gap"), tags=(), **law):
    per_stand = [f"{name}{{1..{len(ranges)}}}" for name in ("h", "Fb", "g", "blocked")]
    inputs = ["B", "target", "campaign", "bar", "gap", *per_stand, *tags]
    return line_of(inputs, results, {"law": "bending", "ranges": ranges, "formula": {}} | law)


def heater_line(**more):
    heater = {"coating_target": "coating", "coating_gauge": "gauge"}
    formula = {"intercept": 500, "classes": {"input": "class", "intercepts": {"IF": 30}}}
    law = {
        "law": "direct",
        "limits": [490, 570],
        "heater": heater,
        "formula": formula,
        "only": {"kind": ["GA"]},
    }
    return line_of(["speed", "coating", "gauge", "class", "kind"], ["good"], law, **more)


def bar_values(thicknesses=THICK, presets=PRESETS, width=1250, **more):
    values = {"B": float(width), "target": 40.0}
    for i, (thickness, preset) in enumerate(zip(thicknesses, presets, strict=True), 1):
        values |= {f"h{i}": float(thickness), f"Fb{i}": float(preset), f"blocked{i}": 0.0}
    return values | {name: float(v) if isinstance(v, int) else v for name, v in more.items()}


class Bench:
    def __init__(self, line, card=CARD):
        self.line, self.card, self.state = line, card, LineState(line)
        self.sequence, self.time, self.records = 0, 0.0, []

    def note(self, record):
        self.records.append(record)
        self.state.note(record)
        for switch in self.state.due(self.card):
            self.records.append(switch)
            self.state.note(switch)

    def ask(self, coil_id=None, model=0.0, accepted=True, **values):
        self.sequence += 1
        self.last_id = coil_id or f"c{self.sequence}"
        usual = {"speed": 80.0, "coating": 100.0, "gauge": 100.0, "class": "IF", "kind": "GA"}
        values = bar_values(**values) if self.line.law.law == "bending" else usual | values
        request = Request(self.last_id, self.sequence, self.time, self.time, values)
        case = self.state.open(self.card, request)
        decision = decide(case, case.row if isinstance(case.row, Finding) else model)
        decision.id = self.sequence
        self.deliver(decision, accepted)
        return decision

    def deliver(self, decision, accepted=True):
        coil_id = decision.request.coil_id
        self.note(decision)
        self.note(Delivery(coil_id, "written", 1.0))
        if accepted is not None:
            self.note(Ack(coil_id, self.sequence, accepted and decision.valid))

    def finish(self, coil_id=None, measured=40.0, length=600.0, rolling_time=90.0, gap=None, good=True):
        self.note(
            Outcome(coil_id or self.last_id, None, self.time, measured, good, length, rolling_time, gap)
        )

    def restart(self):
        self.state = LineState(self.line)
        for record in self.records:
            self.state.note(record)

    @property
    def latches(self):
        return set(self.state.switches)
