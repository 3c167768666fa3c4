"""A simulated plant in closed loop with the agent's own core, beside its twin that runs alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from millside.core.decide import NO_MODEL, decide
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Ack, Decision, Delivery, Outcome, Record, Request
from millside.core.state import LineState
from millside.correction.model import LocalModel
from millside_sim.plants.plant import Plant, Result, Setpoint


@dataclass(frozen=True)
class Model:
    card: Card
    predict: Callable[[list[float]], float]
    id: str | None = None


@dataclass(frozen=True)
class Turn:
    """One coil."""

    decision: Decision
    result: Result


class Loop:
    """The agent without its adapters, and a PLC that applies every valid answer."""

    def __init__(
        self, plant: Plant, line: Line, model: Model | None, keep: Callable[[Record], object] = lambda _: None
    ) -> None:
        self.plant, self.line, self.model, self.keep = plant, line, model, keep
        self.state, self.sequence = LineState(line), 0
        self.corrected = LocalModel(line, model.card, model.predict, model.id) if model else None
        self.results = 0
        self.awaited: dict[int, list[Outcome]] = {}  # by the request after which they come

    def note(self, record: Record) -> None:
        self.keep(record)
        self.state.note(record)

    def run(self, coils: int) -> Iterator[Turn]:
        self.work_switches()
        for _ in range(coils):
            decision = self._decide()
            result = self.plant.finish(self._deliver(decision))
            self.report(decision.request.coil_id, result)
            for outcome in self.awaited.pop(self.sequence, []):
                outcome.counter = self.results = self.results + 1
                self.note(outcome)
            self.work_switches()
            yield Turn(decision, result)

    def report(self, coil_id: str, result: Result) -> None:
        values: dict[str, Any] = {name: v for name, v in result.values.items() if not math.isnan(v)}
        if "good" in values:
            values["good"] = bool(values["good"])
        outcome = Outcome(coil_id, None, result.time, **values)
        self.awaited.setdefault(self.sequence + result.late, []).append(outcome)

    def work_switches(self) -> None:
        for switch in self.state.due(self.model.card if self.model else None):
            self.note(switch)

    def _decide(self) -> Decision:
        order, model = self.plant.next_coil(), self.model
        self.sequence += 1
        values = {name: tag.raw(order.values.get(name, "")) for name, tag in self.line.inputs.items()}
        request = Request(order.coil_id, self.sequence, order.time, order.time, dict(values))
        case = self.state.open(model.card if model else NO_MODEL, request)
        if self.corrected:
            decision = self.corrected.decide(case, self.state.recent.learned_from())
        else:
            decision = decide(case, NO_MODEL)
        decision.id = self.sequence  # unless a journal keeps it
        self.note(decision)
        return decision

    def _deliver(self, decision: Decision) -> Setpoint | None:
        coil_id = decision.request.coil_id
        self.note(Delivery(coil_id, "written" if decision.mode == "live" else "not written", 0.0))
        self.note(Ack(coil_id, self.sequence, decision.valid))
        if not decision.valid or decision.setpoint is None:
            return None
        return Setpoint(decision.setpoint, decision.outputs)
