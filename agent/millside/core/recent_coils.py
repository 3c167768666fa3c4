"""What the agent remembers of recent coils. The journal's last records rebuild all of it."""

from collections import deque
from collections.abc import Iterator
from itertools import islice, takewhile

from millside.core.coil import Arrival, Coil, clock_went_back
from millside.core.faults import Fault
from millside.core.gate import Gate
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
    merge,
    skipped,
)

KEPT, KEPT_OF_EACH, KEPT_PRODUCTS = 400, 12, 30


def judge(coil: Coil, law: Law) -> None:
    """Works out what the coil's records add up to, for the agent's memory and the journal's readers alike."""
    if coil.decision and coil.decision.trim:
        coil.trim_effect = coil.decision.trim.effect if coil.applied else 0.0
    coil.claimed = law.right_value(coil)
    if coil.on_probation:
        coil.anchor = coil.claimed if law.quality is None else _vouched_for(coil, law)


def _vouched_for(coil: Coil, law: Law) -> float | None:
    """The anchor of a product on probation is a setpoint that made a good coil. Where that was only the
    formula's, the model's own answer takes its place if the result is nearer to that."""
    used, right, decision = coil.setpoint_used, coil.claimed, coil.decision
    if used is None or right is None or coil.outcome is None or law.spoilt(coil.outcome):
        return None
    if not coil.applied or decision is None or decision.model is None:
        return used
    return min(used, decision.model - decision.on_the_gauges_word, key=lambda setpoint: abs(setpoint - right))


def coil_of(decision: Decision) -> Coil:
    request = decision.request
    coil = Coil(request.coil_id, Inputs.of(request).good, request.steady, decision.situation.gap)
    coil.decision, coil.request = decision, decision.id
    if decision.model is not None and decision.model_was_fit:
        coil.anchor = decision.model - decision.on_the_gauges_word
        coil.given = None if decision.corrected_by is None else decision.model
    coil.on_probation = any(each.reason == Fault.INPUT_UNTRAINED.key for each in decision.findings)
    return coil


class RecentCoils:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.law_memory = line.law.new_memory(line.inputs, line.results)
        self.coils: deque[Coil] = deque(maxlen=KEPT)
        self.predicted: deque[Coil] = deque(maxlen=KEPT)  # by the model: they outlast a run of other coils
        self._of_each: dict[str, deque[Coil]] = {}  # each product's latest; the latest product comes last
        self.gate = Gate(line.law)
        self._gated = -1  # the serial of the latest coil that has passed the gate
        self._gate_again = False  # a result has come out of order, or has changed
        self.sequence: int | None = None  # of the latest request
        self.coil_id: str | None = None
        self.result_counter: int | None = None
        self.results_missed: int | None = 0  # just before the PLC's latest result; None if that is unknown
        self._missed: int | None = 0  # coils since the latest one; None if some are, but not how many
        self._pause_unknown = self._news = False  # since the latest coil
        self._may_freeze = {name: tag.max_repeats for name, tag in line.inputs.items() if tag.max_repeats}

    def situation(
        self, coil_id: str, values: dict[str, Value], sequence: int | None, steady: float | None
    ) -> Situation:
        """What the past means for a new coil. It changes nothing: `note` does, once the coil is decided."""
        arrival = self._arrival(Coil(coil_id, values, steady), sequence)
        situation = Situation(after_gap=not arrival.in_step, usual_steps=self.gate.usual)
        situation.remembered = [coil.request for coil in self._long_away()]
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
            earlier = self.coils.pop()
            self._news |= earlier.informed
            if self.predicted and self.predicted[-1] is earlier:
                self.predicted.pop()
        coil.informed = self._news
        self.coils.append(coil)
        if coil.decision and coil.decision.model is not None:
            self.predicted.append(coil)
            own = self._of_each.pop(coil.product, None) or deque(maxlen=KEPT_OF_EACH)
            if own and arrival.repeated and own[-1].id == coil.id:
                own.pop()
            self._of_each[coil.product] = own
            own.append(coil)
            if len(self._of_each) > KEPT_PRODUCTS:
                del self._of_each[next(iter(self._of_each))]
        self.sequence = sequence
        self._missed, self._pause_unknown, self._news = 0, False, False

    def learned_from(self) -> list[Coil]:
        """The latest coils, and before them the latest that the model has predicted, of each product too."""
        oldest = self.coils[0].serial if self.coils else 0
        earlier = takewhile(lambda coil: coil.serial < oldest, self.predicted)
        return [*self._long_away(), *earlier, *self.coils]

    def _long_away(self) -> list[Coil]:
        """They keep the baseline and the probation of a product that has hardly run of late."""
        oldest = self.predicted[0].serial if self.predicted else 0
        coils: list[Coil] = []
        for own in self._of_each.values():
            coils += takewhile(lambda coil: coil.serial < oldest, own)
        return sorted(coils, key=lambda coil: coil.serial)

    def pass_the_gate(self) -> None:
        """Brings the verdicts on the results up to date. A whole file of results needs this only once."""
        if self._gate_again:
            self.gate, self._gate_again = Gate(self.line.law), False
            for coil in self.coils:
                self.gate.admit(coil)

    def note_decision(self, decision: Decision) -> None:
        request = decision.request
        self.coil_id = request.coil_id
        if not request.refusal:
            self.note(coil_of(decision), request.sequence)
            return
        if self._asked_again(request.coil_id):  # the PLC has cleared the earlier answer
            coil = self.coils[-1]
            coil.request, coil.ack = decision.id, Ack(coil.id, request.sequence, accepted=False)
            judge(coil, self.line.law)
        self._missed = self._missed_before(request.sequence)
        self.sequence = request.sequence  # if the coil is made all the same, its result will show it

    def note_gap(self, gap: Gap) -> None:
        if not gap.requests:
            self._pause_unknown = True
        if gap.requests != 0:
            self._missed = _sum(self._missed, gap.requests)
            self.sequence, self.coil_id = gap.sequence, gap.coil_id

    def note_follow_up(self, record: FollowUp) -> Coil | None:
        """Returns the coil if its result is new, has changed, or now means something else."""
        coil = self._owner(record)
        if isinstance(record, Outcome) and record.origin == PLC:
            self._count_result(record)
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
        if coil.outcome.gap is not None:
            coil.gap = coil.outcome.gap
        self._news |= coil.claimed is not None
        if before[0] and coil.outcome.values() != before[0].values():
            coil.rejected = False
        self._gate_again |= coil.serial <= self._gated
        self._gated = max(self._gated, coil.serial)
        if not self._gate_again:
            self.gate.admit(coil)
        return coil

    def find(self, coil_id: str) -> Coil | None:
        """The latest coil of that name."""
        return next((coil for coil in reversed(self.coils) if coil.id == coil_id), None)

    def _owner(self, record: FollowUp) -> Coil | None:
        if record.request is None:  # a simulation, or a history table, has no journal
            return self.find(record.coil_id)
        return next((coil for coil in reversed(self.coils) if coil.request == record.request), None)

    def _count_result(self, result: Outcome) -> None:
        self.results_missed = skipped(self.result_counter, result.counter)
        self.result_counter = result.counter
        if self.sequence is None and self.results_missed:  # with no count of requests, only this one shows it
            self._missed = max(self._missed or 0, self.results_missed)

    def _missed_before(self, sequence: int | None) -> int | None:
        return _sum(self._missed, skipped(self.sequence, sequence))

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
        self.pass_the_gate()
        coil.missed = self._missed_before(sequence)
        in_step = coil.missed == 0
        repeated = self._asked_again(coil.id)
        previous = next(self._others(coil), None)
        if not self.coils:
            coil.missed = None
        coil.pause_unknown = self._pause_unknown or clock_went_back(previous, coil)
        if repeated:
            coil.missed = _sum(coil.missed, self.coils[-1].missed)
            coil.pause_unknown |= self.coils[-1].pause_unknown
        return Arrival(coil, previous, in_step, repeated, self.gate.frozen)


def _sum(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other
