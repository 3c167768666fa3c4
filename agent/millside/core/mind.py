"""Folds the journal's records into the agent's state: the same way live, at a restart and in simulation."""

from millside.core.card import Card
from millside.core.decide import Case, open_case
from millside.core.faults import Fault, Finding, found
from millside.core.inputs import check
from millside.core.line import Line
from millside.core.memory import Memory
from millside.core.records import Ack, Decision, Delivery, Outcome, Request, Resync, Switch
from millside.core.watch import Watch

# Each place that can ask for the fallback has a switch of its own, so that none undoes another's.
CHANNELS = {"cli": "the command line", "plc": "the PLC", "opcua": "OPC UA", "web": "the web page"}
LATCHES = (Fault.FALLBACK_LATCHED, Fault.MODEL_DRIFT, Fault.TRIMS_HARM)
AGENT = "agent"

Record = Decision | Delivery | Ack | Outcome | Resync | Switch


def fallback_switch(channel: str) -> str:
    return f"fallback.{channel}"


def asking(switches: dict[str, Switch]) -> dict[str, Switch]:
    """The channels that ask for the fallback."""
    return {channel: switches[name] for channel in CHANNELS if (name := fallback_switch(channel)) in switches}


class Mind:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.memory = Memory(line)
        self.watch = Watch(line)
        self.switches: dict[str, Switch] = {}  # those that are on

    def open(self, card: Card | Finding, request: Request) -> Case:
        inputs = check(self.line.plc.inputs, request)
        situation = self.memory.situation(request.coil_id, inputs.good, request.sequence, request.steady)
        situation.holds[:0] = self.holds()
        return open_case(self.line, card, request, inputs, situation)

    def note(self, record: Record) -> None:
        match record:
            case Decision():
                self.memory.note_decision(record)
                self.watch.note_decision(record)
            case Delivery():
                self.memory.note_delivery(record)
            case Ack():
                self.memory.note_ack(record)
            case Outcome():
                if coil := self.memory.note_outcome(record):
                    self.watch.note_result(coil)
            case Resync():
                self.memory.note_resync(record)
            case Switch(on=True):
                self.switches[record.name] = record
            case Switch():
                self.switches.pop(record.name, None)
                if record.name in (latch.key for latch in LATCHES):
                    self.watch.forget(Fault.named(record.name))

    def due(self, card: Card | None) -> list[Switch]:
        """The latches that must close now. The caller records them, and notes them like any record."""
        verdicts = self.watch.verdicts(card)
        return [Switch(v.reason, True, AGENT, v.detail) for v in verdicts if v.reason not in self.switches]

    def holds(self) -> list[Finding]:
        holds = []
        if asks := asking(self.switches):
            parts = (
                f"{ask.who} from {CHANNELS[by]}" + (ask.why and f": {ask.why}") for by, ask in asks.items()
            )
            holds.append(found(Fault.FALLBACK_ON, "; ".join(parts)))
        return holds + [found(f, self.switches[f.key].why) for f in LATCHES if f.key in self.switches]
