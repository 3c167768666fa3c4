"""What a mill's agent carries from bar to bar: the roll campaign."""

from collections.abc import Sequence

from millside.core.coil import Arrival, Coil, clock_went_back
from millside.core.faults import Fault, Finding
from millside.core.law import Mapped
from millside.core.law_memory import LawMemory
from millside.core.model_card import Card
from millside.core.records import Situation
from millside.laws.bending.backwards import works_backwards
from millside.laws.bending.campaign import Campaign
from millside.laws.bending.names import CAMPAIGN
from millside.laws.bending.settings import MillSettings


class MillMemory(LawMemory):
    def __init__(self, law: MillSettings, inputs: Mapped, results: Mapped) -> None:
        self.law = law
        self.has_results = bool(results)
        self.totals = {name for name in law.derived_inputs(results) if name in CAMPAIGN} - inputs.keys()
        self.campaign = Campaign(law)

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        situation.gap = self._pause_before(arrival)
        self.campaign.before(arrival.coil).describe(arrival.coil, situation, with_results=self.has_results)
        if not self.totals <= situation.derived.keys():
            situation.restrictions.append(Finding.of(Fault.HISTORY_INCOMPLETE))
        if arrival.gauge_frozen:  # it would show no trim's effect, and Level 2 is misled by it too
            situation.no_trim = "the measured crown has stopped changing"

    def note_coil(self, arrival: Arrival) -> None:
        self.campaign = self.campaign.before(arrival.coil)
        self.campaign.bars.append(arrival.coil)

    def note_result(self, coil: Coil) -> None:
        if coil.outcome and coil.outcome.gap is not None:
            coil.gap = coil.outcome.gap

    def harm(self, coils: Sequence[Coil], card: Card | None) -> str | None:
        noise_um = card.scores.get("rmse") if card else None
        return "the crown moves against the trims" if works_backwards(coils, noise_um or 1) else None

    def _pause_before(self, arrival: Arrival) -> float | None:
        bar, last = arrival.coil, arrival.previous
        if (given := bar.number(self.law.pause)) is not None:
            return given
        if bar.steady is None or last is None or last.steady is None or clock_went_back(last, bar):
            return None
        if last.outcome and last.outcome.steady is not None:
            return max(0.0, bar.steady - last.outcome.steady) + self.law.lead_time_s
        return bar.steady - last.steady  # too long by one bar, so that no stop is overlooked
