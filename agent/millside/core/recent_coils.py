"""What the agent remembers of recent coils. The journal's last records rebuild all of it."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from millside.core.coil import Arrival, Coil, clock_went_back
from millside.core.inputs import Inputs
from millside.core.law import Law
from millside.core.line import Line
from millside.core.records import (
    PLC,
    Ack,
    Decision,
    Delivery,
    FollowUp,
    Gap,
    Outcome,
    Situation,
    Value,
    follows,
    merge,
    skipped,
)

KEPT = 400


def judge(coil: Coil, law: Law) -> None:
    """Works out what the coil's records add up to, for the agent's memory and the journal's readers alike."""
    if coil.decision and coil.decision.trim:
        coil.trim_effect = coil.decision.trim.effect if coil.applied else 0.0
    coil.right_value = law.right_value(coil)


class RecentCoils:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.law_memory = line.law.new_memory(line.inputs, line.results)
        self.coils: deque[Coil] = deque(maxlen=KEPT)
        self.sequence: int | None = None  # of the latest request
        self.coil_id: str | None = None
        self.result_counter: int | None = None
        self.results_missed: int | None = 0  # just before the PLC's latest result; None if that is unknown
        self._missed = self._pause_unknown = False  # since the latest coil
        self._may_freeze = {
            name: rules.max_repeats for name, rules in line.inputs.items() if rules.max_repeats
        }

    def situation(
        self, coil_id: str, values: dict[str, Value], sequence: int | None, steady: float | None
    ) -> Situation:
        """What the past means for a new coil. It changes nothing: `note` does, once the coil is decided."""
        arrival = self._arrival(Coil(coil_id, values, steady), sequence)
        situation = Situation(after_gap=not arrival.in_step)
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
        self._missed = self._pause_unknown = False

    def note_decision(self, decision: Decision) -> None:
        request = decision.request
        self.law_memory.note_decision(decision)
        self.coil_id = request.coil_id
        if not request.refusal:
            coil = Coil(request.coil_id, Inputs.of(request).good, request.steady, decision.situation.gap)
            coil.decision, coil.request = decision, decision.id
            self.note(coil, request.sequence)
            return
        if self._asked_again(request.coil_id):  # the PLC has cleared the earlier answer
            coil = self.coils[-1]
            coil.request, coil.ack = decision.id, Ack(coil.id, request.sequence, accepted=False)
            judge(coil, self.line.law)
        self._missed |= not follows(self.sequence, request.sequence)
        self.sequence = request.sequence  # if the coil is made all the same, its result will show it

    def note_gap(self, gap: Gap) -> None:
        if not gap.requests:
            self._pause_unknown = True
        else:
            self.law_memory.note_missed_coils()
        if gap.requests != 0:
            self._missed = True
            self.sequence, self.coil_id = gap.sequence, gap.coil_id

    def note_follow_up(self, record: FollowUp) -> Coil | None:
        """Returns the coil if its result is new, has changed, or now means something else."""
        coil = self._owner(record)
        if isinstance(record, Outcome) and record.origin == PLC:
            self._count_result(record, known=coil is not None)
        if coil is None:
            return None
        before = coil.outcome, coil.applied, coil.setpoint_used
        if isinstance(record, Outcome):
            coil.outcome = merge(coil.outcome, record)
        elif coil.decision and coil.request != coil.decision.id:
            return None  # it is about a later request for the coil, which was refused
        elif isinstance(record, Delivery):
            coil.delivery = record
        elif coil.decision and coil.decision.request.sequence == record.sequence:
            coil.ack = record
        judge(coil, self.line.law)
        if coil.outcome is None or before == (coil.outcome, coil.applied, coil.setpoint_used):
            return None
        self.law_memory.note_result(coil)
        return coil

    def find(self, coil_id: str) -> Coil | None:
        """The latest coil of that name."""
        for coil in reversed(self.coils):
            if coil.id == coil_id:
                return coil
        return self.law_memory.find(coil_id)

    def _owner(self, record: FollowUp) -> Coil | None:
        if record.request is None:  # a simulation, or a history table, has no journal
            return self.find(record.coil_id)
        for coil in reversed(self.coils):
            if coil.request == record.request:
                return coil
        listed = self.law_memory.find(record.coil_id)
        return listed if listed and listed.decision is None else None

    def _count_result(self, result: Outcome, *, known: bool) -> None:
        self.results_missed = skipped(self.result_counter, result.counter)
        self.result_counter = result.counter
        # Where requests have no counter, only the results' counter can show that coils went by unseen.
        if not known or (self.sequence is None and self.results_missed != 0):
            self.law_memory.note_missed_coils()

    def _asked_again(self, coil_id: str) -> bool:
        return bool(self.coils) and self.coils[-1].id == coil_id and not self.coils[-1].outcome

    def _others(self, coil: Coil) -> Iterator[Coil]:
        """The coils before this one, newest first."""
        earlier = reversed(self.coils)
        if self._asked_again(coil.id):
            next(earlier)
        return earlier

    def _arrival(self, coil: Coil, sequence: int | None) -> Arrival:
        """Also marks a coil before which requests may have been missed, or time may have."""
        in_step = follows(self.sequence, sequence) and not self._missed
        repeated = self._asked_again(coil.id)
        previous = next(self._others(coil), None)
        coil.after_break = not self.coils or not in_step
        coil.pause_unknown = self._pause_unknown or clock_went_back(previous, coil)
        if repeated:
            coil.after_break |= self.coils[-1].after_break
            coil.pause_unknown |= self.coils[-1].pause_unknown
        return Arrival(coil, previous, in_step, repeated)
