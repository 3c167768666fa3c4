"""What the agent remembers of recent coils. The journal's last records rebuild all of it."""

from collections import deque

from millside.core import features
from millside.core.card import label
from millside.core.faults import Fault, found
from millside.core.features import Coil
from millside.core.inputs import check
from millside.core.line import Line
from millside.core.line.setpoint import Bending
from millside.core.names import CAMPAIGN, COATING_EXPECTED, LEVEL2_ERROR
from millside.core.records import Ack, Decision, Delivery, Outcome, Situation, Value, follows

KEPT_COILS = 400


class Memory:
    def __init__(self, line: Line) -> None:
        self.line = line
        self.coils: deque[Coil] = deque(maxlen=KEPT_COILS)
        self.campaign: str | None = None
        self.bars: list[Coil] = []  # of the running work-roll campaign
        self.whole = False  # whether `bars` has every bar since the roll change
        self.sequence: int | None = None
        self.last_outcome: Outcome | None = None
        self.bias = 0.0

    def situation(
        self, coil_id: str, values: dict[str, Value], sequence: int | None, steady: float
    ) -> Situation:
        """What the past means for a new coil. It changes nothing: `note` does, once the coil is decided."""
        coil, situation = Coil(coil_id, values), Situation()
        earlier = [other for other in self.coils if other.id != coil_id or other.outcome]
        for name, tag in self.line.plc.inputs.items():
            if tag.max_repeats and name in values:
                same = sum(other.values.get(name) == values[name] for other in earlier[-tag.max_repeats :])
                situation.frozen += [name] * (same == tag.max_repeats)
        heater = self.line.heater
        if heater and heater.coating_gauge and (target := coil.number(heater.coating_target)) is not None:
            situation.derived[COATING_EXPECTED] = target + self._bias_with(coil)
        if self.line.mill:
            self._mill_situation(self.line.mill, coil, sequence, steady, situation)
        return situation

    def note(self, coil: Coil, sequence: int | None) -> None:
        self.bias = self._bias_with(coil)
        if self.line.mill:
            self.campaign, bars, self.whole = self._campaign_of(self.line.mill, coil, sequence)
            self.bars = [*bars[-KEPT_COILS:], coil]
        if self.coils and self.coils[-1].id == coil.id and not self.coils[-1].outcome:
            self.coils.pop()  # the PLC asked again for the same coil
        self.coils.append(coil)
        self.sequence = sequence

    def note_decision(self, decision: Decision) -> None:
        request = decision.request
        if request.void:
            return
        values = check(self.line.plc.inputs, request).good
        self.note(Coil(request.coil_id, values, decision.situation.gap, decision), request.sequence)

    def note_delivery(self, coil_id: str, delivery: Delivery) -> None:
        if self.line.plc.ack is None:  # with no word from the PLC, what was written counts as applied
            self._note_applied(coil_id, delivery.state == "written")

    def note_ack(self, ack: Ack) -> None:
        self._note_applied(ack.coil_id, ack.accepted)

    def note_outcome(self, outcome: Outcome) -> Coil | None:
        """Returns the coil if this is the first word of its result."""
        coil = self.find(outcome.coil_id)
        if coil and coil.outcome:
            return None
        if coil is None:
            self.whole = False  # a bar was rolled that was never asked for
        else:
            coil.outcome = outcome
        if coil is None or coil is self.coils[-1]:
            self.last_outcome = outcome
        return coil

    def find(self, coil_id: str) -> Coil | None:
        return next((coil for coil in reversed(self.coils) if coil.id == coil_id), None)

    def _note_applied(self, coil_id: str, applied: bool) -> None:
        coil = self.find(coil_id)
        if coil and coil.decision and coil.decision.trim:
            coil.trim_effect = coil.decision.trim.effect if applied and coil.decision.valid else 0.0

    def _bias_with(self, coil: Coil) -> float:
        if not self.line.heater or not self.coils or self.coils[-1].id == coil.id:
            return self.bias
        return features.gauge_bias(self.line.heater, self.bias, self.coils[-1], coil)

    def _campaign_of(
        self, law: Bending, coil: Coil, sequence: int | None
    ) -> tuple[str | None, list[Coil], bool]:
        """The coil's campaign, the bars before it in that campaign, and whether those are all of them."""
        campaign = label(coil.values[law.campaign]) if law.campaign in coil.values else self.campaign
        in_step = follows(self.sequence, sequence)
        if campaign == self.campaign:
            bars = [bar for bar in self.bars if bar.id != coil.id or bar.outcome]
            whole = self.whole and in_step
        else:
            bars, whole = [], self.campaign is not None and in_step
        if (number := coil.number(law.bar_number)) is not None:
            whole = number == len(bars) + 1
        return campaign, bars, whole

    def _mill_situation(
        self, law: Bending, coil: Coil, sequence: int | None, steady: float, situation: Situation
    ) -> None:
        _, bars, whole = self._campaign_of(law, coil, sequence)
        situation.gap = coil.number(law.gap or "Lr1")
        if situation.gap is None and self.last_outcome:
            situation.gap = max(0.0, steady - self.last_outcome.steady) + law.lead_time_s
        derived = situation.derived
        derived |= features.changes(law, bars[-1] if bars else coil, coil)
        expected, target = coil.number(law.level2_crown), coil.number(law.target)
        if expected is not None and target is not None:
            derived[LEVEL2_ERROR] = expected - target
        if law.campaign and self.line.plc.result:
            derived |= features.error_history(law, bars)
            if whole and all(bar.outcome for bar in bars):
                derived |= features.campaign_totals(bars, situation.gap or 0.0)
            elif not set(CAMPAIGN) <= set(self.line.plc.inputs):
                situation.holds.append(found(Fault.HISTORY_INCOMPLETE))
        number = coil.number(law.bar_number or "NO") or (len(bars) + 1 if law.campaign else None)
        pauses = [*(bar.pause() for bar in bars), situation.gap or 0.0]
        if number is not None and number <= law.warm_up_bars:
            situation.no_trim = "warm-up after a roll change"
        elif law.warm_up_bars and max(pauses[-law.warm_up_bars :]) >= law.long_stop_s:
            situation.no_trim = "warm-up after a stop"
