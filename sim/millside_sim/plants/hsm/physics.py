"""The simulated mill's true behaviour, in mm, kN, µm and s. Its gains differ from the agent's on purpose."""

import math
from dataclasses import dataclass

from millside_sim.plants.hsm.schedule import Bar


@dataclass(frozen=True)
class MillStand:
    grind_um: float
    shift_um_per_mm: float
    force_gain: float  # µm of gap crown per kN/mm
    bending_gain: float  # µm per kN at 1250 mm
    roll_gain: float  # the share of the roll's crown that reaches the gap, at full width
    slow_um: float  # the thermal crown that endless rolling would reach, in two modes
    fast_um: float
    wear_rate: float
    usual_kn: float
    range_kn: tuple[float, float]


STANDS = (
    *(MillStand(g, 3.5, 11, 0.033, 0.95, 750, 60, 1.5, 1000, (100, 2300)) for g in (-720, -500, -310, -230)),
    *(MillStand(g, 0.0, 14, 0.075, 0.70, 420, 35, 3.5, 800, (100, 1800)) for g in (-150, -230, -290)),
)
SLOW_TAU_S, FAST_TAU_S = 1500, 200


def forces_kn(bar: Bar) -> list[float]:
    """Misaka's flow stress, with a simple friction hill."""
    carbon, silicon, manganese, chromium = bar.chemistry[:4]
    cold, hot = 0.126 - 1.75 * carbon + 0.594 * carbon**2, 2851 + 2968 * carbon - 1120 * carbon**2
    alloy = 1 + 0.08 * manganese + 0.1 * silicon + 0.1 * chromium
    forces = []
    for i, diameter in enumerate(bar.campaign.work_rolls_mm):
        before, after = bar.thicknesses_mm[i : i + 2]
        contact_mm = math.sqrt((1.03 + 0.47 * i / 6) * diameter / 2 * (before - after))
        strain = math.log(before / after)
        rate = strain * 1000 * bar.speed_m_s * bar.lot.exit_mm / after / contact_mm
        kelvin = bar.exit_c + 150 * (1 - i / 6) + 273.15
        stress_mpa = 9.81 * math.exp(cold + hot / kelvin) * strain**0.21 * rate**0.13 * alloy
        hill = 0.785 + 0.5 * contact_mm / (before + after)
        forces.append(0.97 * stress_mpa * contact_mm * hill * bar.lot.width_mm / 1000)
    return forces


class Bite:
    """How one bar answers to each stand's roll gap. The chain is linear, so its weights are kept."""

    def __init__(self, bar: Bar) -> None:
        self.width = width = bar.lot.width_mm
        self.exits = bar.thicknesses_mm[1:]
        self.imprints = [0.11 + 0.82 / (1 + (width / h / 110) ** 4) for h in self.exits]
        self.bending = [stand.bending_gain * math.pow(width / 1250, 2.1) for stand in STANDS]
        self.roll = [stand.roll_gain * ((width - 80) / 2080) ** 2 for stand in STANDS]
        self.weights: list[float] = []
        left = self.exits[-1]
        for imprint, thickness in zip(self.imprints[::-1], self.exits[::-1], strict=True):
            self.weights.insert(0, left * imprint / thickness)
            left *= 1 - imprint
        self.inherited_um = left * bar.entry_crown_um / bar.thicknesses_mm[0]

    def from_forces(self, forces: list[float]) -> float:
        terms = zip(self.weights, STANDS, forces, strict=True)
        return sum([weight * stand.force_gain * force for weight, stand, force in terms]) / self.width

    def from_bending(self, bendings: list[float]) -> float:
        return -sum([w * gain * kn for w, gain, kn in zip(self.weights, self.bending, bendings, strict=True)])

    def from_rolls(self, crowns_um: list[float]) -> float:
        return -sum([w * gain * um for w, gain, um in zip(self.weights, self.roll, crowns_um, strict=True)])

    def flatness_used(self, trims_kn: list[float]) -> float:
        """The largest share of a stand's Shohet-Townsend window that these trims take up."""
        worst = unit_crown = 0.0
        for gain, trim, imprint, h in zip(self.bending, trims_kn, self.imprints, self.exits, strict=True):
            step = imprint * (-gain * trim / h - unit_crown)
            unit_crown += step
            worst = max(worst, step / (80 if step > 0 else -40) / 1000 / (h / self.width) ** 1.86)
        return worst


class Rolls:
    """One set of work rolls: they swell as they roll, cool as they wait, and wear."""

    def __init__(self) -> None:
        self.slow_um, self.fast_um, self.wear_um = ([0.0] * len(STANDS) for _ in range(3))

    def wait(self, seconds: float) -> None:
        slow, fast = math.exp(-seconds / SLOW_TAU_S), math.exp(-seconds / FAST_TAU_S)
        self.slow_um = [slow * um for um in self.slow_um]
        self.fast_um = [fast * um for um in self.fast_um]

    def roll(self, bar: Bar, forces: list[float], length_m: float, seconds: float) -> None:
        slow, fast = -math.expm1(-seconds / SLOW_TAU_S), -math.expm1(-seconds / FAST_TAU_S)
        width = bar.lot.width_mm
        for i, stand in enumerate(STANDS):
            self.slow_um[i] += slow * (stand.slow_um * math.sqrt(1250 / width) - self.slow_um[i])
            self.fast_um[i] += fast * (stand.fast_um - self.fast_um[i])
            stand_km = length_m / 1000 * bar.lot.exit_mm / bar.thicknesses_mm[i + 1]
            self.wear_um[i] += stand.wear_rate * stand_km * forces[i] / width / 10
