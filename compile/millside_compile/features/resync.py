"""Makes the plant's own record of the running roll campaign into a record for the agent's journal."""

from dataclasses import replace

from millside.core.coil import Coil
from millside.core.law import Mapped
from millside.core.recent_coils import RecentCoils
from millside.core.records import Resync, Rolled
from millside.errors import MillsideError
from millside.laws.bending.campaign import LONGEST, Campaign
from millside.laws.bending.settings import MillSettings
from millside_compile.features.derive import trim_effects
from millside_compile.features.inputs import distinct, numbers
from millside_compile.features.served import as_served
from millside_compile.features.walk import walk
from millside_compile.tables import Table


def read_campaign(table: Table, memory: RecentCoils, running: Campaign, who: str) -> Resync:
    line, law = memory.line, running.law
    assert law.campaign
    table, campaign = as_served(table, line), running.id
    if campaign is None:
        raise MillsideError(
            "the agent has not seen a bar yet, so it knows no campaign: wait for the next one"
        )
    table.require("coil_id")
    numbers(table, line.target)
    ids, codes = distinct(table.require(law.campaign))
    if campaign not in ids:
        raise MillsideError(f"the mill is in campaign {campaign}, and the file has no bar of it")
    table = table.take(codes == ids.index(campaign))
    effects, bars = trim_effects(table, line), dict[str, Rolled]()
    for row, coil, _ in walk(table, line):
        if coil.outcome and coil.id not in bars:
            _check(running, line.results, coil, len(bars) + 1)
            effect = 0.0 if effects is None else float(effects[row])
            outcome = replace(coil.outcome, steady=_ended(law, memory.find(coil.id), coil))
            outcome.good = outcome.sound and effect == effect
            bars[coil.id] = Rolled(coil.values, outcome, coil.gap, effect if outcome.good else 0.0)
    if not bars:
        raise MillsideError(f"no bar of campaign {campaign} has a result in the file")
    return Resync(who, campaign, list(bars.values()))


def _check(running: Campaign, results: Mapped, bar: Coil, place: int) -> None:
    outcome = bar.outcome
    assert outcome
    if place > LONGEST:
        raise MillsideError(f"the campaign has more than {LONGEST} bars")
    if (number := running.number_of(bar)) not in (None, place):
        raise MillsideError(
            f"{bar.id} is bar {number:g} of its campaign, and bar {place} is missing or doubled"
        )
    for name in ("length", "rolling_time"):
        if name in results and getattr(outcome, name) is None and outcome.measured is not None:
            raise MillsideError(f"{bar.id} has no {name}")
    if place > 1 and bar.gap is None:
        raise MillsideError(f"{bar.id} has no gap, nor a time from which to work it out")


def _ended(law: MillSettings, own: Coil | None, listed: Coil) -> float:
    """On the agent's clock, from which it times the next pause. The file's clock may be in any zone."""
    if own and own.outcome and own.outcome.steady is not None:
        return own.outcome.steady
    if own and own.steady is not None and listed.outcome:
        return own.steady + law.lead_time_s + (listed.outcome.rolling_time or 0)
    return 0.0
