"""The PLC's part of the heater: it tracks the weld, ramps, and compensates for speed, agent or not."""

from dataclasses import dataclass

from millside_sim.plants.plant import clip

LIMITS_C = (490.0, 570.0)
RAMP_K_S = 0.5
SPEED_SLOPE = 0.4  # K per m/min


@dataclass(frozen=True)
class Recipe:
    outlet_c: float
    reference_speed: float
    speed_slope: float = SPEED_SLOPE

    def at(self, speed: float) -> float:
        return clip(self.outlet_c + self.speed_slope * (speed - self.reference_speed), *LIMITS_C)


class HeaterControl:
    def __init__(self, recipe: Recipe) -> None:
        self.active = self.waiting = recipe
        self.outlet_c = recipe.outlet_c
        self.to_weld_m = 0.0

    def queue(self, recipe: Recipe, to_weld_m: float) -> None:
        """The next coil's recipe waits until its weld reaches the heater."""
        self.waiting, self.to_weld_m = recipe, to_weld_m

    def run(self, metres: float, speed: float) -> list[tuple[float, float]]:
        """Moves the strip on. Returns each stretch's length and mean outlet temperature."""
        before_weld = min(metres, self.to_weld_m)
        stretches = self._ramp(before_weld, speed)
        self.to_weld_m -= before_weld
        if self.to_weld_m <= 0:
            self.active = self.waiting
        return stretches + self._ramp(metres - before_weld, speed)

    def _ramp(self, metres: float, speed: float) -> list[tuple[float, float]]:
        start, per_metre = self.outlet_c, RAMP_K_S * 60 / speed
        self.outlet_c = clip(self.active.at(speed), start - per_metre * metres, start + per_metre * metres)
        ramp_m = abs(self.outlet_c - start) / per_metre
        stretches = ((ramp_m, (start + self.outlet_c) / 2), (metres - ramp_m, self.outlet_c))
        return [stretch for stretch in stretches if stretch[0] > 1e-6]
