"""The simulated mill's own set-up model, which the agent has to improve on."""

import math
from dataclasses import dataclass

from millside_sim.plants.hsm.physics import STANDS, Bite, Rolls
from millside_sim.plants.hsm.schedule import Bar
from millside_sim.plants.plant import clip

ADAPTATION = 0.3
KNOWN_THERMAL, KNOWN_WEAR = 0.85, 0.6
MAX_SHIFT_MM = 100.0
NUDGE_KN = (0, 0, 0, 20, 20, 15, 10)  # what an operator adds for each µm of the last bar's error


@dataclass(frozen=True)
class SetUp:
    shifts_mm: list[float]
    bendings_kn: list[float]
    crown_um: float  # what Level 2 expects of them


class Level2:
    def __init__(self) -> None:
        self.offset_um = 0.0
        self.rolled: dict[str, list[float]] = {"Lm": [], "Lw": [], "Lr": []}

    def set_up(self, bar: Bar, bite: Bite, forces: list[float], rolls: Rolls, nudge_um: float) -> SetUp:
        """Shift does what it can, bending does the rest, and then the operator may nudge it."""
        known = [
            stand.grind_um + KNOWN_THERMAL * slow - KNOWN_WEAR * wear
            for stand, slow, wear in zip(STANDS, rolls.slow_um, rolls.wear_um, strict=True)
        ]
        usual = [stand.usual_kn for stand in STANDS]
        crown = bite.inherited_um + bite.from_forces(forces) + bite.from_rolls(known) + self.offset_um
        per_mm = bite.from_rolls([stand.shift_um_per_mm for stand in STANDS])
        wanted = (bar.lot.target_um - crown - bite.from_bending(usual)) / per_mm
        shift = round(clip(wanted, -MAX_SHIFT_MM, MAX_SHIFT_MM), 1)
        crown += shift * per_mm
        factor = (bar.lot.target_um - crown) / bite.from_bending(usual)
        bendings = [
            float(round(clip(factor * stand.usual_kn + nudge_um * nudge, *stand.range_kn)))
            for stand, nudge in zip(STANDS, NUDGE_KN, strict=True)
        ]
        # The last stands shift only to spread their wear.
        shifts = [
            shift if stand.shift_um_per_mm else round(80 * math.sin(bar.number / 3 + i), 1)
            for i, stand in enumerate(STANDS)
        ]
        return SetUp(shifts, bendings, crown + bite.from_bending(bendings))

    def adapt(self, measured_um: float, expected_um: float) -> None:
        self.offset_um += ADAPTATION * (measured_um - expected_um)

    def campaign_inputs(self, bar: Bar) -> dict[str, float]:
        """The paper's 19 inputs on the campaign so far. Call it once a bar, and `count` after rolling."""
        if bar.number == 1:
            self.rolled = {name: [] for name in self.rolled}
        self.rolled["Lr"].append(bar.gap_s)
        inputs = {"NO": float(bar.number)}
        for name, values in self.rolled.items():
            inputs[name] = round(math.fsum(values), 1)
            for last in (1, 2, 4, 8, 15):
                inputs[f"{name}{last}"] = round(math.fsum(values[-last:]), 1)
        return inputs

    def count(self, length_m: float, rolling_s: float) -> None:
        self.rolled["Lm"].append(length_m)
        self.rolled["Lw"].append(rolling_s)
