"""What the agent remembers of recent coils. The journal's last records rebuild all of it."""

from collections import deque
from itertools import islice

from millside.core import features
from millside.core.campaign import LONGEST, Campaign
from millside.core.faults import Fault, Finding
from millside.core.features import Coil
from millside.core.fit import derivable
from millside.core.inputs import check
from millside.core.line import Line
from millside.core.names import CAMPAIGN, COATING_EXPECTED
from millside.core.records import Ack, Decision, Delivery, Outcome, Resync, Situation, Value, follows


class RecentCoils:
    def __init__(self, line: Line) -> None:
        self.line, self.law, self.heater = line, line.mill, line.heater
        self.coils: deque[Coil] = deque(maxlen=LONGEST)
        self.campaign = self.law and Campaign(self.law)
        self.sequence: int | None = None
        self.result_counter: int | None = None
        self.bias = 0.0
        self._may_freeze = {name: tag.max_repeats for name, tag in line.plc.inputs.items() if tag.max_repeats}
        self._totals = derivable(line).intersection(CAMPAIGN) - line.plc.inputs.keys()

    def situation(
        self, coil_id: str, values: dict[str, Value], sequence: int | None, steady: float | None
    ) -> Situation:
        """What the past means for a new coil. It changes nothing: `note` does, once the coil is decided."""
        coil, situation = Coil(coil_id, values, steady), Situation()
        for name, limit in self._may_freeze.items():
            earlier = islice(reversed(self.coils), int(self._asked_again(coil)), None)
            same = [other.values.get(name) for other in islice(earlier, limit)].count(values.get(name))
            situation.frozen += [name] * (name in values and same == limit)
        heater = self.heater
        if heater and heater.coating_gauge and (target := coil.number(heater.coating_target)) is not None:
            situation.derived[COATING_EXPECTED] = target + self._bias_with(coil, sequence)
        if self.campaign:
            situation.gap, coil.after_break = self._gap_before(coil), self._after_break(coil, sequence)
            campaign = self.campaign.before(coil, follows(self.sequence, sequence))
            campaign.describe(coil, situation, with_results=self.line.plc.result is not None)
            if not self._totals <= situation.derived.keys():
                situation.holds.append(Finding.of(Fault.HISTORY_INCOMPLETE))
        return situation

    def note(self, coil: Coil, sequence: int | None) -> None:
        self.bias = self._bias_with(coil, sequence)
        coil.after_break = self._after_break(coil, sequence)
        if self.campaign:
            self.campaign = self.campaign.before(coil, follows(self.sequence, sequence))
            self.campaign.bars.append(coil)
        if self._asked_again(coil):
            self.coils.pop()
        self.coils.append(coil)
        self.sequence = sequence

    def note_decision(self, decision: Decision) -> None:
        request = decision.request
        if not request.void:
            values = check(self.line.plc.inputs, request).good
            coil = Coil(request.coil_id, values, request.steady, decision.situation.gap, decision)
            self.note(coil, request.sequence)
            return
        if self._asked_again(Coil(request.coil_id, {})):  # the PLC has cleared the earlier answer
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
        if self.campaign and (not coil or (self.sequence is None and not follows(counter, outcome.counter))):
            self.campaign.whole = False
        if coil:
            self._settle(coil, outcome)
        return coil

    def note_resync(self, resync: Resync) -> None:
        """The plant's list replaces the agent's own, which still knows the trims and any newer bars."""
        if not self.campaign or self.campaign.id not in (None, resync.campaign):
            return
        own = {bar.id: bar for bar in self.campaign.bars}
        bars = []
        for listed in resync.bars:
            coil_id = listed.outcome.coil_id
            bars.append(own.get(coil_id) or Coil(coil_id, listed.values, trim_effect=listed.trim_effect))
            bars[-1].gap = listed.gap if listed.gap is not None else bars[-1].gap
            bars[-1].after_break = False
            self._settle(bars[-1], listed.outcome)
        listed_ids, newer = {bar.id for bar in bars}, list[Coil]()
        for bar in reversed(self.campaign.bars):
            if bar.id in listed_ids:
                break
            newer.insert(0, bar)
        self.campaign = Campaign(self.campaign.law, resync.campaign, bars + newer, whole=True)

    def find(self, coil_id: str) -> Coil | None:
        for coils in (self.coils, self.campaign.bars if self.campaign else ()):
            for coil in reversed(coils):
                if coil.id == coil_id:
                    return coil
        return None

    def _settle(self, coil: Coil, outcome: Outcome) -> None:
        coil.outcome = outcome
        if self.law:
            coil.gap = coil.gap if outcome.gap is None else outcome.gap
            coil.error = features.untrimmed_error(self.law, coil)

    def _note_applied(self, coil: Coil, taken: bool) -> None:
        decision = coil.decision
        coil.applied = taken and decision is not None and decision.valid
        if self.law and decision and decision.trim:
            coil.trim_effect = decision.trim.effect if coil.applied else 0.0
            coil.error = features.untrimmed_error(self.law, coil)

    def _asked_again(self, coil: Coil) -> bool:
        return bool(self.coils) and self.coils[-1].id == coil.id and not self.coils[-1].outcome

    def _after_break(self, coil: Coil, sequence: int | None) -> bool:
        in_step = self.coils and follows(self.sequence, sequence)
        return not in_step or (self._asked_again(coil) and self.coils[-1].after_break)

    def _gap_before(self, coil: Coil) -> float | None:
        assert self.law
        if (given := coil.number(self.law.gap or "Lr1")) is not None:
            return given
        last = next(islice(reversed(self.coils), int(self._asked_again(coil)), None), None)
        if coil.steady is None or last is None or last.steady is None:
            return None
        if last.outcome:
            return max(0.0, coil.steady - last.outcome.steady) + self.law.lead_time_s
        return max(0.0, coil.steady - last.steady)  # too long by one bar, so that no stop is overlooked

    def _bias_with(self, coil: Coil, sequence: int | None) -> float:
        if (
            not self.heater
            or not self.coils
            or self._asked_again(coil)
            or not follows(self.sequence, sequence)
        ):
            return self.bias
        return features.gauge_bias(self.heater, self.bias, self.coils[-1], coil)
