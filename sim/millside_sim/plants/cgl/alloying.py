"""How much iron diffuses into the zinc: the simulated galvannealing line's true behaviour."""

import math
from dataclasses import dataclass

HEATER_M, HOLDING_M = 8, 12
GOOD_IRON, IDEAL_IRON = (8.5, 11.5), 10.0
GAUSS_POINTS = ((0.1127, 5 / 18), (0.5, 8 / 18), (0.8873, 5 / 18))


@dataclass(frozen=True)
class Strip:
    thickness_mm: float
    class_offset_k: float
    coating_g_m2: float  # both sides
    aluminium: float  # in the bath, %
    bath_c: float
    jet_cooler_c: float
    zones_c: tuple[float, float]

    def iron(self, outlet_c: float, speed: float) -> float:
        """The coating's iron content, %, at a heater outlet temperature and a speed in m/min."""
        excess = self.aluminium - 0.125
        incubation = 3 * math.exp(excess / 0.025 - (self.jet_cooler_c - 470) / 60 - (self.bath_c - 460) / 40)
        growth = 1.3625 * math.exp(-excess / 0.06) * max(self._exposure_s(outlet_c, speed) - incubation, 0)
        unbounded = 100 * (math.sqrt(growth) + 0.15) / (self.coating_g_m2 / 2)
        return unbounded / math.pow(1 + (unbounded / 18) ** 4, 0.25)

    def ideal_c(self, speed: float) -> float:
        low, high = 440.0, 620.0
        while high - low > 0.1:
            middle = (low + high) / 2
            low, high = (middle, high) if self.iron(middle, speed) < IDEAL_IRON else (low, middle)
        return (low + high) / 2

    def _exposure_s(self, outlet_c: float, speed: float) -> float:
        """The time at 530 °C that would alloy as much as the way through the heater and both zones."""
        entry = self.bath_c + 0.25 * (self.jet_cooler_c - self.bath_c) - 12
        heating_s, holding_s = 60 * HEATER_M / speed, 60 * HOLDING_M / speed
        total = heating_s * sum([w * self._rate(entry + (outlet_c - entry) * at) for at, w in GAUSS_POINTS])
        strip_c, cooling = outlet_c, holding_s / (57 * self.thickness_mm)
        for zone in self.zones_c:
            for at, weight in GAUSS_POINTS:
                total += holding_s * weight * self._rate(zone + (strip_c - zone) * math.exp(-cooling * at))
            strip_c = zone + (strip_c - zone) * math.exp(-cooling)
        return total

    def _rate(self, celsius: float) -> float:
        return math.exp(-150000 / 8.314 * (1 / (celsius + 273.15 - self.class_offset_k) - 1 / 803.15))
