"""From a crown error to a small bending trim that leaves the strip flat.

Per-unit crown is crown over thickness, µm/mm. Positive bending lowers the crown.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

from millside.core.faults import Fault, Refusal
from millside.core.inputs import Inputs
from millside.laws.bending.settings import MillSettings

GAIN_DOUBT = 8  # Level 2's gain is not believed past this multiple or fraction of the computed one


def gap_gain(gain_at_1250: float, width_mm: float) -> float:
    """µm of roll-gap crown per kN."""
    return gain_at_1250 * math.pow(width_mm / 1250, 2.2)


def imprint(width_mm: float, thickness_mm: float) -> float:
    """The share of the roll gap's crown that the strip takes on."""
    return 0.10 + 0.85 / (1 + (width_mm / thickness_mm / 105) ** 4)


def flatness_window(width_mm: float, thickness_mm: float) -> tuple[float, float]:
    """Shohet-Townsend: how far per-unit crown may fall (centre buckle) and rise (edge wave) in a stand."""
    size = 1000 * math.pow(thickness_mm / width_mm, 1.86)
    return -40 * size, 80 * size


@dataclass(frozen=True)
class Stand:
    preset_kn: float
    down_kn: float  # how far a trim may go down and up: the cap, or less near the reserve
    up_kn: float
    cap_kn: float
    imprint: float
    unit_gain: float  # the fall of per-unit crown at this stand's exit, per kN
    window: tuple[float, float]  # the part of the flatness window that a trim may use

    def room_kn(self, sign: int) -> float:
        return self.up_kn if sign > 0 else self.down_kn


@dataclass(frozen=True)
class Mill:
    """The stands as they are set up for one bar."""

    stands: list[Stand]
    exit_mm: float

    def unit_crowns(self, trims_kn: list[float]) -> list[float]:
        """The change of per-unit crown at the entry and after each stand."""
        changes = [0.0]
        for stand, trim in zip(self.stands, trims_kn, strict=True):
            changes.append((1 - stand.imprint) * changes[-1] - stand.unit_gain * trim)
        return changes

    def crown_change(self, trims_kn: list[float]) -> float:
        return self.unit_crowns(trims_kn)[-1] * self.exit_mm

    def allows(self, trims_kn: list[float]) -> bool:
        steps = (after - before for before, after in pairwise(self.unit_crowns(trims_kn)))
        return all(
            -stand.down_kn <= trim <= stand.up_kn and stand.window[0] <= step <= stand.window[1]
            for stand, trim, step in zip(self.stands, trims_kn, steps, strict=True)
        )

    def trim(self, change_um: float) -> tuple[list[float], str]:
        """Whole kN that come as near to a crown change as the limits allow, and the limit that binds."""
        sign = 1 if change_um < 0 else -1
        pattern = self._most(sign)
        most = abs(self.crown_change(pattern))
        share = min(1.0, abs(change_um) / most) if most else 0.0
        binding = "none" if abs(change_um) <= most else self._binding(pattern, sign)
        while not self.allows(trims := self._rounded([share * trim for trim in pattern])):
            share = max(0.0, share - 0.02)  # at 0 there is no trim, which is always allowed
        return trims, binding

    def reach(self) -> float:
        """The crown change that the limits allow in both directions."""
        return min(abs(self.crown_change(self._most(sign))) for sign in (1, -1))

    def _rounded(self, trims_kn: list[float]) -> list[float]:
        """To the nearest kN, or else to the nearest that keeps the stand inside its flatness window."""
        reached, whole = 0.0, []
        for stand, trim in zip(self.stands, trims_kn, strict=True):
            fade = -stand.imprint * reached
            buckle, wave = stand.window
            least = (fade - wave) / stand.unit_gain
            most = (fade - buckle) / stand.unit_gain
            kn = max(math.ceil(least), min(round(trim), math.floor(most)))
            whole.append(float(kn))
            reached += fade - stand.unit_gain * kn
        return whole

    def _most(self, sign: int) -> list[float]:
        """The pattern with the largest effect, by bisection on the goal."""
        low, high = 0.0, sum(stand.unit_gain * stand.room_kn(sign) for stand in self.stands)
        best = self._walk(high, sign)
        if best is None:
            best = [0.0] * len(self.stands)
            for _ in range(16):
                goal = (low + high) / 2
                if (pattern := self._walk(goal, sign)) is None:
                    high = goal
                else:
                    low, best = goal, pattern
        return best

    def _walk(self, goal: float, sign: int) -> list[float] | None:
        """Each stand goes as far towards the goal as it may. None if one cannot hold what it is handed."""
        reached, trims = 0.0, []
        for stand in self.stands:
            buckle, wave = stand.window
            forward, back = (-buckle, wave) if sign > 0 else (wave, -buckle)
            left = (1 - stand.imprint) * reached
            after = min(goal, reached + forward, left + stand.unit_gain * stand.room_kn(sign))
            if after < reached - back:
                return None
            trims.append(sign * (after - left) / stand.unit_gain)
            reached = after
        return trims

    def _binding(self, pattern: list[float], sign: int) -> str:
        if any(abs(kn) < stand.room_kn(sign) - 0.5 for stand, kn in zip(self.stands, pattern, strict=True)):
            return "flatness"
        return "caps" if all(stand.room_kn(sign) > stand.cap_kn - 1 for stand in self.stands) else "reserve"


def blocked_stands(law: MillSettings, inputs: Inputs) -> list[int]:
    """Those that are dummied or in manual, from 0."""
    return [i for i, name in enumerate(law.per_stand(law.blocked)) if inputs.number(name)]


def presets(law: MillSettings, inputs: Inputs, blocked: Collection[int] = ()) -> list[float]:
    """A stand that is out of use may also stand at 0."""
    forces = [inputs.number(name) for name in law.per_stand(law.preset)]
    for i, (kn, (low, high)) in enumerate(zip(forces, law.ranges, strict=True)):
        if not low - 0.01 <= kn <= high + 0.01 and not (kn == 0 and i in blocked):
            raise Refusal(Fault.PRESET_BAD, f"F{i + 1}'s preset {kn:g} is outside {low:g} to {high:g}")
    return forces


def set_up(law: MillSettings, inputs: Inputs) -> Mill:
    width, forces = inputs.number(law.width), presets(law, inputs)
    thicknesses = [inputs.number(name) for name in law.per_stand(law.thickness)]
    is_strip = 100 <= width <= 6000 and 0.1 <= thicknesses[-1] <= 300
    if not is_strip or any(after > before for before, after in pairwise(thicknesses)):
        raise Refusal(Fault.PRESET_BAD, f"width {width:g}, thicknesses {[round(h, 2) for h in thicknesses]}")
    imprints = [imprint(width, thickness) for thickness in thicknesses]
    unit_gains = _unit_gains(law, inputs, width, thicknesses, imprints)
    caps, reserves = law.stand_caps(), law.stand_reserves()
    stands = []
    for i, (low, high) in enumerate(law.ranges):
        reserve = reserves[i] * (high - low)
        down = math.floor(max(0, min(caps[i], forces[i] - low - reserve)))
        up = math.floor(max(0, min(caps[i], high - reserve - forces[i])))
        buckle, wave = flatness_window(width, thicknesses[i])
        window = law.flatness_share * buckle, law.flatness_share * wave
        unit_gain = law.gain_scale * unit_gains[i]
        stands.append(Stand(forces[i], down, up, caps[i], imprints[i], unit_gain, window))
    return Mill(stands, thicknesses[-1])


def _unit_gains(
    law: MillSettings, inputs: Inputs, width: float, thicknesses: list[float], imprints: list[float]
) -> list[float]:
    at_1250 = law.stand_gap_gains()
    physical = [gap_gain(k, width) * z / h for k, z, h in zip(at_1250, imprints, thicknesses, strict=True)]
    if law.gain is None:
        return physical
    supplied = []
    for i, name in enumerate(law.per_stand(law.gain)):
        gain, to_exit = inputs.number(name), -thicknesses[-1] * math.prod(1 - z for z in imprints[i + 1 :])
        # A gain that is far too small would also hide what a trim does to flatness.
        if not 1 / GAIN_DOUBT <= gain / to_exit / physical[i] <= GAIN_DOUBT:
            raise Refusal(
                Fault.PRESET_BAD, f"{name} is {gain:.2g}, and about {physical[i] * to_exit:.2g} is usual"
            )
        supplied.append(gain / to_exit)
    return supplied
