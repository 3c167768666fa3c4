"""Folds the journal's records into the agent's state: the same way live, at a restart and in simulation."""

import json

from millside.core import steptest
from millside.core.coil import Coil
from millside.core.decide import Case, open_case
from millside.core.faults import Fault, Finding
from millside.core.gate import first_guess
from millside.core.inputs import Inputs, convert
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.recent_coils import RecentCoils
from millside.core.records import AGENT, Ack, Decision, Delivery, Gap, Outcome, Record, Request, Switch
from millside.core.scoreboard import Scoreboard
from millside.core.status import FallbackRequest
from millside.core.trust import VERDICTS, Trust

# Each place that can ask for the fallback has a switch of its own, so that none undoes another's.
CHANNELS = {"cli": "the command line", "plc": "the PLC", "opcua": "OPC UA", "web": "the web page"}
LATCHES = tuple(fault for fault in Fault if fault.scope == "latched")
RESETTABLE = (*LATCHES, Fault.MODEL_DRIFT)  # each has a reset button
SWITCHED = (*LATCHES, *VERDICTS, Fault.STEP_TEST)  # each stands while the switch of its name is on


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
        self.trust = Trust(line, self.recent)
        self.step_test = steptest.Progress()
        self.switches: dict[str, Switch] = {}  # those that are on
        self.changes = 0  # counts the records that the correction may learn from
        self._judged: object = None  # all that the latest verdicts rested on

    def open(self, card: Card | Finding, request: Request) -> Case:
        """Takes the request as it comes from the PLC."""
        request = convert(self.line.inputs, request)
        inputs = Inputs.of(request)
        situation = self.recent.situation(request.coil_id, inputs.good, request.sequence, request.steady)
        model = card if isinstance(card, Card) else None
        situation.restrictions = self.restrictions(model) + situation.restrictions
        situation.authority = self.trust.authority(model, self.switches) if model else None
        if model and model.usual_steps and situation.usual_steps == first_guess(self.line.law):
            situation.usual_steps = model.usual_steps
        if (plan := self._test_plan()) and not asking(self.switches):
            situation.step = self.step_test.next_step(plan, request.time)
        return open_case(self.line, card, request, inputs, situation)

    def note(self, record: Record) -> None:
        match record:
            case Decision() if record.line not in (None, self.line.line):
                pass  # the journal came from another line, whose coils say nothing of this one
            case Decision():
                self.recent.note_decision(record)
                self.step_test.note(record)
                self.changes += 1
            case Delivery() | Ack() | Outcome():
                if self.recent.note_follow_up(record):
                    self.changes += 1
            case Gap():
                self.recent.note_gap(record)
            case Switch():
                self.switches.pop(record.name, None)
                if record.on:
                    self.switches[record.name] = record
                self.trust.note_switch(record)
                self.changes += 1

    def due(self, card: Card | None) -> list[Switch]:
        """The switches that the agent must now work itself. The caller records and notes them."""
        if self._judged == (self.changes, id(card)):
            return []
        self._judged = self.changes, id(card)
        self.recent.pass_the_gate()
        due = self.trust.due(card, self.switches)
        if (plan := self._test_plan()) and (why := self.step_test.why_over(plan, self.step_test.time)):
            due.append(Switch(steptest.SWITCH, False, AGENT, why))
        return due

    def _test_plan(self) -> steptest.Plan | None:
        switch = self.switches.get(steptest.SWITCH)
        return steptest.Plan.model_validate_json(switch.value) if switch else None

    def restrictions(self, card: Card | None) -> list[Finding]:
        """All that stands for the next coil, whatever it is."""
        self.recent.pass_the_gate()
        asked = []
        if asks := fallback_requests(self.switches):
            asked.append(Finding.of(Fault.FALLBACK_ON, "; ".join(map(str, asks))))
        standing = [fault for fault in SWITCHED if fault.key in self.switches]
        if Fault.SHIFT_UNCONFIRMED in standing:  # it says all that the lesser alarm would
            standing = [fault for fault in standing if fault is not Fault.CORRECTION_AT_LIMIT]
        switched = [Finding.of(fault, self.switches[fault.key].why) for fault in standing]
        return asked + switched + self.trust.about_the_results(card, self.switches)

    def coils_of(self, bundle: str | None) -> list[Coil]:
        return [coil for coil in self.recent.coils if coil.decision and coil.decision.bundle == bundle]

    def scores(self, bundle: str | None) -> dict[str, float]:
        return Scoreboard(self.line, self.coils_of(bundle)).figures()
