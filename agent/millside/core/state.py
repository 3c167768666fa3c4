"""Folds the journal's records into the agent's state: the same way live, at a restart and in simulation."""

import json

from millside.core.decide import Case, open_case
from millside.core.drift import DriftMonitor
from millside.core.faults import Fault, Finding
from millside.core.inputs import Inputs, convert
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.recent_coils import RecentCoils
from millside.core.records import (
    AGENT,
    Ack,
    Decision,
    Delivery,
    Gap,
    Outcome,
    Record,
    Request,
    Resync,
    Switch,
)
from millside.core.spoilage import SpoilageMonitor
from millside.core.status import FallbackRequest

# Each place that can ask for the fallback has a switch of its own, so that none undoes another's.
CHANNELS = {"cli": "the command line", "plc": "the PLC", "opcua": "OPC UA", "web": "the web page"}
LATCHES = (
    Fault.FALLBACK_LATCHED,
    Fault.MODEL_DRIFT,
    Fault.TRIMS_HARM,
    Fault.SETPOINTS_HARM,
    Fault.SWITCHES_LOST,
)


def fallback_switch(channel: str) -> str:
    return f"fallback.{channel}"


def asking(switches: dict[str, Switch]) -> dict[str, Switch]:
    """The channels that ask for the fallback."""
    return {channel: switches[name] for channel in CHANNELS if (name := fallback_switch(channel)) in switches}


def fallback_requests(switches: dict[str, Switch]) -> list[FallbackRequest]:
    """Everyone who asks. A channel's switch names the latest person, and its value lists earlier ones."""
    return [
        FallbackRequest(channel=channel, place=CHANNELS[channel], who=who, why=why)
        for channel, switch in asking(switches).items()
        for who, why in [*json.loads(switch.value or "[]"), (switch.who, switch.why)]
    ]


class LineState:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.recent = RecentCoils(line)
        self.drift = DriftMonitor(line)
        self.spoilage = SpoilageMonitor(line)
        self.switches: dict[str, Switch] = {}  # those that are on
        self.lessons = 0  # counts the records that the correction may learn from

    def open(self, card: Card | Finding, request: Request) -> Case:
        """Takes the request as it comes from the PLC."""
        request = convert(self.line.inputs, request)
        inputs = Inputs.of(request)
        situation = self.recent.situation(request.coil_id, inputs.good, request.sequence, request.steady)
        situation.restrictions = self.restrictions() + situation.restrictions
        if not asking(self.switches):
            situation.step = self.recent.law_memory.test_step(self.switches, request.time)
        return open_case(self.line, card, request, inputs, situation)

    def note(self, record: Record) -> None:
        match record:
            case Decision() if record.line not in (None, self.line.line):
                pass  # the journal came from another line, whose coils say nothing of this one
            case Decision():
                self.recent.note_decision(record)
                self.drift.note_decision(record)
                self.lessons += 1
            case Delivery() | Ack() | Outcome():
                if coil := self.recent.note_follow_up(record):
                    self.drift.note_result(coil)
                    self.spoilage.note_result(coil)
                    self.lessons += 1
            case Gap():
                self.recent.note_gap(record)
            case Resync():
                self.recent.law_memory.note_resync(record)
                self.lessons += 1
            case Switch(on=True):
                self.switches[record.name] = record
                if record.name == Fault.MODEL_DRIFT.key:
                    self.drift.since_drift = 0
            case Switch():
                self.switches.pop(record.name, None)
                if record.name in (latch.key for latch in LATCHES):
                    self.drift.forget(Fault.named(record.name))
                    self.spoilage.forget(Fault.named(record.name))
                    self.recent.law_memory.note_reset(Fault.named(record.name))

    def due(self, card: Card | None) -> list[Switch]:
        """The switches that the agent must now work itself. The caller records and notes them."""
        verdicts, drift = self.drift.verdicts(card), Fault.MODEL_DRIFT.key
        drifted = drift in self.switches or any(verdict.reason == drift for verdict in verdicts)
        verdicts += self.spoilage.verdicts(card, drifted=drifted)
        due = [Switch(v.reason, True, AGENT, v.detail) for v in verdicts if v.reason not in self.switches]
        if drift in self.switches and all(v.reason != drift for v in verdicts) and self.drift.recovered(card):
            due.append(Switch(drift, False, AGENT, "the model's scores have recovered"))
        return due + self.recent.law_memory.due(self.switches, card)

    def restrictions(self) -> list[Finding]:
        asked = []
        if asks := fallback_requests(self.switches):
            asked.append(Finding.of(Fault.FALLBACK_ON, "; ".join(map(str, asks))))
        lasting = (*LATCHES, Fault.STEP_TEST)
        return asked + [Finding.of(f, self.switches[f.key].why) for f in lasting if f.key in self.switches]
