"""A simulated seven-stand finishing mill, with its own Level 2 and operators."""

import math
from itertools import pairwise
from random import Random

from millside_sim.plants.hsm.level2 import Level2
from millside_sim.plants.hsm.physics import STANDS, Bite, Rolls, forces_kn
from millside_sim.plants.hsm.schedule import ELEMENTS, GRADES, Bar, Grade, bars
from millside_sim.plants.plant import ORDINARY, START, Order, Result, Setpoint, Value, Variant, Wander

LEAD_TIME_S = 25  # from the request until the bar reaches the last stand
ROLL_CHANGE_S = 720
NUDGED_SHARE = 0.15
FORCE_FOLLOWING = 0.6  # the share of a force error's effect that Level 1 cancels


class FinishingMill:
    def __init__(self, seed: int | str = 0, variant: Variant = ORDINARY) -> None:
        self._variant = variant
        self._rng = Random(f"hsm {seed}")
        self._grades = list(GRADES)
        self._bars = bars(self._rng, self._grades)
        self.shift = 0.0  # like `Variant.drift`, and may be changed between two bars
        self._drift = Wander(self._rng, 0, 1.2, 0.8)
        self._level2, self._rolls = Level2(), Rolls()
        self._time, self._count, self._last_error_um = START, 0, 0.0

    def add_grade(self, name: str, offset: float) -> None:
        """One lot in ten gets so many µm more. Only its high silicon shows that grade."""
        silicon = 0.8 * (1 + len(self._grades) - len(GRADES))
        share = sum(grade.share for grade in self._grades) / 9
        self._grades.append(Grade(share, (0.05, silicon, 0.3, 0.03, 0.01, 0.06), 0.0, offset))

    @property
    def grade(self) -> int:
        """The coming bar's."""
        return self._grades.index(self._bar.lot.grade)

    def next_coil(self) -> Order:
        self._bar = bar = next(self._bars)
        self._count += 1
        if bar.number == 1:
            self._rolls = Rolls()
        self._rolls.wait(bar.gap_s)
        self._time += bar.gap_s or ROLL_CHANGE_S
        self._bite, planned = Bite(bar), forces_kn(bar)
        nudge = self._last_error_um if self._rng.random() < NUDGED_SHARE else 0.0
        self._set_up = self._level2.set_up(bar, self._bite, planned, self._rolls, nudge)
        self._expected_um = self._set_up.crown_um if self._variant.learnable else bar.lot.target_um
        self._draw_truth(bar, planned)
        return Order(f"H{self._count:07d}", self._time - LEAD_TIME_S, self._tags(bar, planned))

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        bar, presets = self._bar, self._set_up.bendings_kn
        applied = setpoint.value if setpoint else presets
        assert isinstance(applied, list)
        trims = [kn - preset for kn, preset in zip(applied, presets, strict=True)]
        effect = self._bite.from_bending(trims)
        crown = math.nan if self._cobble else round(self._untrimmed_um + self._variant.gain * effect, 2)
        length = round(bar.length_m / 10, 1) if self._cobble else bar.length_m
        seconds = round(length / bar.speed_m_s, 1)
        self._rolls.roll(bar, self._forces, length, seconds)
        self._level2.count(length, seconds)
        self._time += seconds
        if not self._cobble:
            self._level2.adapt(crown, self._expected_um + effect)
            self._last_error_um = crown - bar.lot.target_um
        rolled = {"length": length, "rolling_time": seconds, "gap": bar.gap_s}
        truth = {
            "error": crown - bar.lot.target_um,
            "untrimmed_error": self._untrimmed_um - bar.lot.target_um,
        }
        truth |= {"noise": self._noise_um, "violation": self._breaks_a_limit(applied, trims)}
        return Result(self._time, {"measured": crown, **rolled}, {"crown": crown, **rolled}, truth)

    def hidden_error_um(self) -> float:
        """The coming bar's error at the preset, as only a perfect predictor would know it."""
        return self._untrimmed_um - self._bar.lot.target_um - self._noise_um

    def _draw_truth(self, bar: Bar, planned: list[float]) -> None:
        rng, bite, rolls, character = self._rng, self._bite, self._rolls, bar.lot.grade.character
        self._forces = [force * (1 + 0.025 * character + rng.gauss(0, 0.025)) for force in planned]
        self._noise_um = 1.2 * rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.75, 2) / 3.5)  # Student's t
        self._cobble = rng.random() < self._variant.cobbles
        shapes = [
            stand.grind_um + stand.shift_um_per_mm * shift + slow + fast - wear - 18 * character
            for stand, shift, slow, fast, wear in zip(
                STANDS, self._set_up.shifts_mm, rolls.slow_um, rolls.fast_um, rolls.wear_um, strict=True
            )
        ]
        chain = bite.inherited_um + bite.from_rolls(shapes) + bite.from_bending(self._set_up.bendings_kn)
        chain += FORCE_FOLLOWING * bite.from_forces(planned)
        chain += (1 - FORCE_FOLLOWING) * bite.from_forces(self._forces)
        edge = 4 * (self._forces[-1] / bar.lot.width_mm - 4.8) + 2.5 * (bar.lot.exit_mm - 3.3) + 2 * character
        self._untrimmed_um = chain + edge + self._drift() + self._noise_um
        if not self._variant.learnable:
            self._noise_um = rng.gauss(0, 5)
            self._untrimmed_um = bar.lot.target_um + self._noise_um
        self._untrimmed_um += self._variant.drift_at(self._count) + self.shift + bar.lot.grade.offset_um

    def _breaks_a_limit(self, applied: list[float], trims: list[float]) -> bool:
        if not any(trims):
            return False
        ranges = (stand.range_kn for stand in STANDS)
        outside = any(not low <= kn <= high for kn, (low, high) in zip(applied, ranges, strict=True))
        return outside or self._bite.flatness_used([self._variant.gain * trim for trim in trims]) > 1

    def _tags(self, bar: Bar, planned: list[float]) -> dict[str, Value]:
        tags: dict[str, Value] = {"campaign": float(bar.campaign.id), "bar": float(bar.number)}
        tags |= dict(zip(ELEMENTS, bar.chemistry, strict=True))
        tags |= {"B": bar.lot.width_mm, "CEN": bar.entry_crown_um, "VEX": bar.speed_m_s, "TEX": bar.exit_c}
        per_stand = {
            "h": bar.thicknesses_mm[1:],
            "r": [round(100 * (1 - after / before), 2) for before, after in pairwise(bar.thicknesses_mm)],
            "Fr": [float(round(force)) for force in planned],
            "Fb": self._set_up.bendings_kn,
            "Ps": self._set_up.shifts_mm,
            "Dw": bar.campaign.work_rolls_mm,
            "Db": bar.campaign.backup_rolls_mm,
            "blocked": [0.0] * len(STANDS),
        }
        tags |= {f"{name}{i}": value for name, row in per_stand.items() for i, value in enumerate(row, 1)}
        totals = self._level2.campaign_inputs(bar)
        tags |= totals if self._variant.campaign_inputs else {}
        tags |= {"gap": bar.gap_s, "target": bar.lot.target_um, "level2_crown": round(self._expected_um, 2)}
        return tags
