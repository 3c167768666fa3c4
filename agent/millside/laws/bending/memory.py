"""What a mill's agent carries from bar to bar: the roll campaign, what trims did, and a running step test."""

from millside.core.coil import Arrival, Coil, Evidence, clock_went_back
from millside.core.faults import Fault, Finding
from millside.core.law import Mapped
from millside.core.law_memory import LawMemory
from millside.core.model_card import Card
from millside.core.records import AGENT, Decision, Resync, Situation, Step, Switch, merge
from millside.laws.bending import harm, steptest
from millside.laws.bending.campaign import Campaign
from millside.laws.bending.history import derived_inputs
from millside.laws.bending.names import CAMPAIGN
from millside.laws.bending.settings import MillSettings

INCOMPLETE = Finding.of(Fault.HISTORY_INCOMPLETE)
STUCK_BARS = 8  # a working gauge never gives the very same crown so often in a row


class MillMemory(LawMemory):
    def __init__(self, law: MillSettings, inputs: Mapped, results: Mapped) -> None:
        self.law = law
        self.has_results = bool(results)
        self.totals = {name for name in derived_inputs(law, results) if name in CAMPAIGN} - inputs.keys()
        self.campaign = Campaign(law)
        self.rolled: Evidence[harm.Trimmed] = Evidence(harm.OVERSHOOT_BARS)
        self.crowns: Evidence[float] = Evidence(STUCK_BARS)
        self.step_test = steptest.Progress()
        self.incomplete = False  # whether the next bar of this campaign will lack its totals

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        situation.gap = self._pause_before(arrival)
        campaign = self.campaign.before(arrival.coil, arrival.in_step)
        campaign.describe(arrival.coil, situation, with_results=self.has_results)
        if not self.totals <= situation.derived.keys():
            situation.restrictions.append(INCOMPLETE)
        if self._gauge_is_stuck():
            situation.no_trim = "the measured crown has stopped changing"

    def restrictions(self) -> list[Finding]:
        findings = [INCOMPLETE] if self.incomplete else []
        if self._gauge_is_stuck():
            findings.append(Finding.of(Fault.GAUGE_STUCK, "no bar is trimmed meanwhile"))
        return findings

    def _gauge_is_stuck(self) -> bool:
        """It would show no trim's effect, so each trim would call for a larger one."""
        return len(self.crowns) == STUCK_BARS and len(set(self.crowns)) == 1

    def test_step(self, switches: dict[str, Switch], time: float) -> Step | None:
        return self.step_test.next_step(switches, time)

    def note_coil(self, arrival: Arrival) -> None:
        self.campaign = self.campaign.before(arrival.coil, arrival.in_step)
        self.campaign.bars.append(arrival.coil)

    def note_decision(self, decision: Decision) -> None:
        self.step_test.note(decision)
        if not decision.request.refusal:
            self.incomplete = INCOMPLETE in decision.situation.restrictions

    def note_result(self, coil: Coil) -> None:
        _take_measured_pause(coil)
        if coil.outcome and coil.outcome.measured is not None:
            self.crowns.put(coil, coil.outcome.measured)
        decision, effect = coil.decision, coil.trim_effect
        if decision and decision.prediction is not None and coil.right_value is not None:
            error = coil.right_value + effect
            predicted = decision.prediction
            if decision.source == "model":  # its correction learns what wrong trims do, and would hide that
                predicted -= decision.corrected_by or 0.0
            self.rolled.put(coil, harm.Trimmed(error, predicted, effect, bool(decision.step)))
        else:
            self.rolled.drop(coil)

    def note_missed_coils(self) -> None:
        self.campaign.whole = False
        self.incomplete = bool(self.totals)

    def note_resync(self, resync: Resync) -> None:
        """The plant's list replaces the agent's own, which still knows the trims and any newer bars."""
        if self.campaign.id not in (None, resync.campaign):
            return
        own = {bar.id: bar for bar in self.campaign.bars}
        bars = []
        for listed in resync.bars:
            coil_id = listed.outcome.coil_id
            bar = own.get(coil_id) or Coil(coil_id, listed.values, trim_effect=listed.trim_effect)
            if listed.gap is not None:
                bar.gap = listed.gap
            bar.after_break = False
            bar.pause_unknown &= listed.gap is None
            bar.outcome = merge(bar.outcome, listed.outcome)
            bar.right_value = self.law.right_value(bar)
            _take_measured_pause(bar)
            bars.append(bar)
        listed_ids = {bar.id for bar in bars}
        newer: list[Coil] = []
        for bar in reversed(self.campaign.bars):
            if bar.id in listed_ids:
                break
            newer.insert(0, bar)
        self.campaign = Campaign(self.law, resync.campaign, bars + newer, whole=True)
        self.incomplete = False

    def note_reset(self, latch: Fault) -> None:
        if latch is Fault.TRIMS_HARM:
            self.rolled.clear()

    def find(self, coil_id: str) -> Coil | None:
        return next((bar for bar in reversed(self.campaign.bars) if bar.id == coil_id), None)

    def due(self, switches: dict[str, Switch], card: Card | None) -> list[Switch]:
        due = []
        noise_um = card.scores.get("rmse") if card else None
        if Fault.TRIMS_HARM.key not in switches and (why := harm.harm_done(list(self.rolled), noise_um or 1)):
            due.append(Switch(Fault.TRIMS_HARM.key, True, AGENT, why))
        if why := self.step_test.why_over(switches, self.step_test.time):
            due.append(Switch(steptest.SWITCH, False, AGENT, why))
        return due

    def _pause_before(self, arrival: Arrival) -> float | None:
        bar, last = arrival.coil, arrival.previous
        if (given := bar.number(self.law.pause)) is not None:
            return given
        if bar.steady is None or last is None or last.steady is None or clock_went_back(last, bar):
            return None
        if last.outcome and last.outcome.steady is not None:
            return max(0.0, bar.steady - last.outcome.steady) + self.law.lead_time_s
        return bar.steady - last.steady  # too long by one bar, so that no stop is overlooked


def _take_measured_pause(bar: Coil) -> None:
    if bar.outcome and bar.outcome.gap is not None:
        bar.gap = bar.outcome.gap
