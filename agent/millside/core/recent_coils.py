"""What the agent remembers of recent coils. The journal's last records rebuild all of it."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from millside.core.coil import Arrival, Coil
from millside.core.inputs import check
from millside.core.line import Line
from millside.core.records import Ack, Decision, Delivery, Outcome, Situation, Value, follows

KEPT = 400


class RecentCoils:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.law_memory = line.law.new_memory(line.inputs, line.results)
        self.coils: deque[Coil] = deque(maxlen=KEPT)
        self.sequence: int | None = None
        self.result_counter: int | None = None
        self._may_freeze = {
            name: rules.max_repeats for name, rules in line.inputs.items() if rules.max_repeats
        }

    def situation(
        self, coil_id: str, values: dict[str, Value], sequence: int | None, steady: float | None
    ) -> Situation:
        """What the past means for a new coil. It changes nothing: `note` does, once the coil is decided."""
        arrival = self._arrival(Coil(coil_id, values, steady), sequence)
        situation = Situation()
        for name, limit in self._may_freeze.items():
            earlier = [other.values.get(name) for other in islice(self._others(arrival.coil), limit)]
            if name in values and earlier.count(values[name]) == limit:
                situation.frozen.append(name)
        self.law_memory.describe(arrival, situation)
        return situation

    def note(self, coil: Coil, sequence: int | None) -> None:
        arrival = self._arrival(coil, sequence)
        self.law_memory.note_coil(arrival)
        if arrival.repeated:
            self.coils.pop()
        self.coils.append(coil)
        self.sequence = sequence

    def note_decision(self, decision: Decision) -> None:
        request = decision.request
        self.law_memory.note_decision(decision)
        if not request.void:
            values = check(self.line.inputs, request).good
            coil = Coil(request.coil_id, values, request.steady, decision.situation.gap, decision)
            self.note(coil, request.sequence)
            return
        if self._asked_again(request.coil_id):  # the PLC has cleared the earlier answer
            self.coils[-1].accepted = False
            self._note_applied(self.coils[-1], False)
        if follows(self.sequence, request.sequence):
            self.sequence = request.sequence  # if the bar is rolled all the same, its result will show it

    def note_delivery(self, delivery: Delivery) -> None:
        if (coil := self.find(delivery.coil_id)) and coil.accepted is None:
            self._note_applied(coil, delivery.state == "written")

    def note_ack(self, ack: Ack) -> None:
        coil = self.find(ack.coil_id)
        if coil and coil.decision and coil.decision.request.sequence == ack.sequence:
            coil.accepted = ack.accepted
            self._note_applied(coil, ack.accepted)

    def note_outcome(self, outcome: Outcome) -> Coil | None:
        """Returns the coil if this is the first word of its result."""
        coil, counter = self.find(outcome.coil_id), self.result_counter
        self.result_counter = outcome.counter
        if coil and coil.outcome:
            return None
        # Where requests have no counter, only the results' counter can show that bars went by unseen.
        if not coil or (self.sequence is None and not follows(counter, outcome.counter)):
            self.law_memory.note_missed_coils()
        if coil:
            coil.outcome = outcome
            coil.right_value = self.line.law.right_value(coil)
            self.law_memory.note_result(coil)
        return coil

    def find(self, coil_id: str) -> Coil | None:
        for coil in reversed(self.coils):
            if coil.id == coil_id:
                return coil
        return self.law_memory.find(coil_id)

    def _note_applied(self, coil: Coil, taken: bool) -> None:
        decision = coil.decision
        coil.applied = taken and decision is not None and decision.valid
        if decision and decision.trim:
            coil.trim_effect = decision.trim.effect if coil.applied else 0.0
        coil.right_value = self.line.law.right_value(coil)

    def _asked_again(self, coil_id: str) -> bool:
        return bool(self.coils) and self.coils[-1].id == coil_id and not self.coils[-1].outcome

    def _others(self, coil: Coil) -> Iterator[Coil]:
        """The coils before this one, newest first."""
        earlier = reversed(self.coils)
        if self._asked_again(coil.id):
            next(earlier)
        return earlier

    def _arrival(self, coil: Coil, sequence: int | None) -> Arrival:
        """Also marks a coil before which requests may have been missed."""
        in_step = follows(self.sequence, sequence)
        repeated = self._asked_again(coil.id)
        coil.after_break = not self.coils or not in_step or (repeated and self.coils[-1].after_break)
        return Arrival(coil, next(self._others(coil), None), in_step, repeated)
