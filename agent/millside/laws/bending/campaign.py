"""The bars that the work rolls have rolled so far, and what they mean for the next one."""

from collections import deque
from dataclasses import dataclass, field
from itertools import pairwise

from millside.core.coil import Arrival, Coil, clock_went_back
from millside.core.faults import Fault, Finding
from millside.core.law import LawMemory, Mapped
from millside.core.records import Situation
from millside.laws.bending import features
from millside.laws.bending.settings import MillSettings
from millside.text import category_text

LONGEST = 400
JOINED_AFTER = 30  # bars: the guess where the agent starts in a campaign, and no tag counts its bars


@dataclass
class Campaign:
    law: MillSettings
    id: str | None = None
    bars: list[Coil] = field(default_factory=list)
    last_bars: list[Coil] = field(default_factory=list)  # of the campaign before, to estimate from

    def number_of(self, bar: Coil) -> float | None:
        """The PLC's own count."""
        return bar.number(self.law.counter)

    def before(self, bar: Coil) -> "Campaign":
        """The campaign as a new bar finds it."""
        law, number = self.law, self.number_of(bar)
        named = category_text(bar.values[law.campaign]) if law.campaign in bar.values else self.id
        if named != self.id:
            return Campaign(law, named, [], self.bars)
        # A bar with no result was never rolled if it is asked for again, or another takes its number.
        bars = [
            other
            for other in self.bars[-LONGEST:]
            if other.outcome or not (other.id == bar.id or (number and number == self.number_of(other)))
        ]
        return Campaign(law, named, bars, self.last_bars)

    def with_missed_bars(self, new: Coil) -> list[Coil | None]:
        """The bars before the new one, with None for each that the agent has missed."""
        places: list[Coil | None] = []
        for bar in [*self.bars, new]:
            if (number := self.number_of(bar)) is not None:
                missed = round(number) - 1 - len(places)
            elif places:
                missed = 1 if bar.missed is None else bar.missed
            elif self.last_bars:  # the rolls were changed at some time among the missed bars
                missed = (bar.missed or 0) // 2
            else:
                missed = JOINED_AFTER
            places += [*[None] * min(missed, LONGEST), bar]
        return places[:-1]

    def warm_up(self, bar: Coil, gap_s: float | None) -> str | None:
        """Why the new bar may not be trimmed yet."""
        law = self.law
        number = self.number_of(bar) or (len(self.bars) + 1 if law.campaign else None)
        if number is not None and number <= law.warm_up_bars:
            return "warm-up after a roll change"
        pauses = deque([*(other.gap for other in self.bars), gap_s], maxlen=law.warm_up_bars)
        if any(pause and pause >= law.long_stop_s for pause in pauses):
            return "warm-up after a stop"
        if any(other.pause_unknown for other in deque([*self.bars, bar], maxlen=law.warm_up_bars)):
            return "warm-up after a pause of unknown length"
        # A missed bar may hide a stop, and the last error and the changes would refer to the wrong bar.
        recent = pairwise([*self.bars[-max(1, law.warm_up_bars) :], bar])
        joined_late = number is not None and len(self.bars) < min(law.warm_up_bars, number - 1)
        if joined_late or any(self._missed_between(*pair) for pair in recent):
            return "bars were missed just before"
        return None

    def _missed_between(self, earlier: Coil, later: Coil) -> bool:
        first, second = self.number_of(earlier), self.number_of(later)
        return later.missed != 0 if first is None or second is None else second > first + 1


class MillMemory(LawMemory):
    def __init__(self, law: MillSettings, inputs: Mapped, results: Mapped) -> None:
        self.law, self.campaign = law, Campaign(law)
        self.keeps_history = bool(law.campaign and results)
        self.totals = set(features.CAMPAIGN).intersection(law.derived_inputs(results)) - inputs.keys()

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        law, bar, derived = self.law, arrival.coil, situation.derived
        campaign = self.campaign.before(bar)
        situation.gap = gap_s = self._pause_before(arrival)
        for change, name in law.compared().items():
            if (new := bar.number(name)) is not None:
                derived[change] = features.change_in(name, new, campaign.bars)
        expected, target = bar.number(law.level2_crown), bar.number(law.target)
        if expected is not None and target is not None:
            derived[features.LEVEL2_ERROR] = expected - target
        unreadable = law.campaign not in bar.values and campaign.number_of(bar) is None
        unplaced = unreadable and bool(law.campaign or law.bar_number)
        if self.keeps_history:
            derived |= features.error_history(campaign.bars, law.result_lag)
        if self.keeps_history and not unplaced:
            bars = campaign.with_missed_bars(bar)
            derived |= features.campaign_totals(bars, campaign.last_bars, law.result_lag, gap_s)
        if not self.totals <= derived.keys():
            situation.restrictions.append(Finding.of(Fault.HISTORY_INCOMPLETE))
        situation.no_trim = "the roll campaign is unknown" if unplaced else campaign.warm_up(bar, gap_s)
        if arrival.gauge_frozen:  # it would show no trim's effect, and Level 2 is misled by it too
            situation.no_trim = "the measured crown has stopped changing"

    def note_coil(self, arrival: Arrival) -> None:
        self.campaign = self.campaign.before(arrival.coil)
        self.campaign.bars.append(arrival.coil)

    def _pause_before(self, arrival: Arrival) -> float | None:
        bar, last = arrival.coil, arrival.previous
        if (given := bar.number(self.law.pause)) is not None:
            return given
        if bar.steady is None or last is None or last.steady is None or clock_went_back(last, bar):
            return None
        if last.outcome and last.outcome.steady is not None:
            return max(0.0, bar.steady - last.outcome.steady) + self.law.lead_time_s
        return bar.steady - last.steady  # too long by one bar, so that no stop is overlooked
