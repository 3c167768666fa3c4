"""A simulated galvannealing line, with its heater's PLC logic and its operators."""

import math
from collections.abc import Callable
from dataclasses import replace
from random import Random

from millside_sim.plants.cgl.alloying import GOOD_IRON, IDEAL_IRON, Strip
from millside_sim.plants.cgl.control import LIMITS_C, SPEED_SLOPE, HeaterControl, Recipe
from millside_sim.plants.cgl.schedule import CLASS_OFFSETS_K, CLASS_SHARES, CoatingLot, coils
from millside_sim.plants.plant import (
    ORDINARY,
    START,
    Order,
    Result,
    Setpoint,
    Value,
    Variant,
    Wander,
    clip,
    round_to,
)

CREW_BIASES_K = (-1.5, 0.5, 1.5, -0.5)
SHIFT_S = 8 * 3600
CRAWLING_SHARE, SLOWED_SHARE = 0.005, 0.05
GAUGE_NOISE, FROZEN_IRON = 0.3, 9.6  # % iron
NOTICED, TOLERATED_IRON, HABIT_STEP_K = 0.1, 0.5, 0.3  # the weight of one reading, %, and K for each coil
# The gauge stands two coils downstream, and some reports take longer.
USUAL_LAG, LATE_SHARE, LATEST = 2, 0.1, 8


class GalvannealingLine:
    def __init__(self, seed: int | str = 0, variant: Variant = ORDINARY) -> None:
        self._variant = variant
        self._rng = rng = Random(f"cgl {seed}")
        self._gauge_rng = Random(f"iron gauge {seed}")
        self._offsets_k, self._shares = dict(CLASS_OFFSETS_K), dict(CLASS_SHARES)
        self._lots = coils(rng, self._shares)
        self.shift = 0.0  # like `Variant.drift`, and may be changed between two coils
        self.gauge: Callable[[float], float] = float  # what it shows of a sound reading, to the operators too
        self._noticed_miss, self._habit_k = 0.0, 0.0
        self._aluminium, self._bath = Wander(rng, 0.125, 0.004, 0.97), Wander(rng, 460, 1.5, 0.9)
        self._zones = Wander(rng, 500, 8, 0.95), Wander(rng, 485, 8, 0.95)
        self._overcoat = Wander(rng, 2, 2, 0.97)
        self._time, self._count, self._gauge, self._operator_c = START, 0, 100.0, 534.0
        self._control = HeaterControl(Recipe(self._operator_c, 80))

    def add_grade(self, name: str, offset: float) -> None:
        """From now on, one lot in ten is of a class that needs so many K more."""
        self._offsets_k[name], self._shares[name] = offset, sum(self._shares.values()) / 9

    def next_coil(self) -> Order:
        rng, self._lot = self._rng, next(self._lots)
        lot = self._lot
        self._count += 1
        usual = clip(lot.speed + rng.gauss(0, 2), 50, 123)
        self._speed = round(rng.uniform(20, 38) if rng.random() < CRAWLING_SHARE else usual, 1)
        strip = Strip(
            lot.thickness_mm,
            self._offsets_k[lot.steel_class],
            coating_g_m2=lot.coating_g_m2 + self._overcoat() + rng.gauss(0, 1),
            aluminium=round(self._aluminium(), 4),
            bath_c=round(self._bath(), 1),
            jet_cooler_c=round(max(451.0, lot.jet_cooler_c + rng.gauss(0, 1.5)), 1),
            zones_c=(round(self._zones[0](), 1), round(self._zones[1](), 1)),
        )
        self._lead_s = rng.uniform(60, 120)
        length = rng.gauss(20, 2) * 1e9 / (7850 * lot.width_mm * lot.thickness_mm)
        slowed = rng.uniform(0.1, 0.5) * length if rng.random() < SLOWED_SHARE else 0.0
        self._legs = [(length - slowed, self._speed), (slowed, self._speed * rng.uniform(0.6, 0.85))]
        self._operate(lot, strip)  # they know of a drift only from their gauge
        offset_k = strip.class_offset_k + self._variant.drift_at(self._count) + self.shift
        self._strip = replace(strip, class_offset_k=offset_k)
        order = Order(f"G{self._count:07d}", self._time - self._lead_s, self._tags(lot, strip))
        self._gauge = round(strip.coating_g_m2 + rng.gauss(0, 0.7), 1)  # the next request sees this coil
        return order

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        recipe = Recipe(self._operator_c, self._speed)
        if setpoint:
            assert not isinstance(setpoint.value, list)
            speed = setpoint.outputs.get("reference_speed", self._speed)
            recipe = Recipe(setpoint.value, speed, setpoint.outputs.get("speed_slope", SPEED_SLOPE))
        tail_m = self._speed * self._lead_s / 60
        self._control.queue(recipe, tail_m)
        self._control.run(tail_m, self._speed)  # still the coil before
        iron = sum(
            stretch_m * self._strip.iron(outlet_c, speed)
            for metres, speed in self._legs
            for stretch_m, outlet_c in self._control.run(metres, speed)
        ) / sum(metres for metres, _ in self._legs)
        self._time += sum(60 * metres / speed for metres, speed in self._legs)
        heated = self._lot.product == "GA"
        used, iron = (recipe.outlet_c, round(iron, 2)) if heated else (math.nan, math.nan)
        good = float(GOOD_IRON[0] < iron < GOOD_IRON[1])
        reading, late = self._read_gauge(iron)
        if not setpoint and not math.isnan(reading):
            self._watch_the_gauge(reading)
        values = {"measured": used, "good": good, "quality": reading}
        columns = {"setpoint": used, "iron": reading, "good": good}
        truth = {"error": iron - IDEAL_IRON, "violation": heated and not good}
        return Result(self._time, values, columns, truth, late)

    def _read_gauge(self, iron: float) -> tuple[float, int]:
        """Its reading, and how many coils late that comes."""
        rng = self._gauge_rng
        reading = IDEAL_IRON + self._variant.gain * (iron - IDEAL_IRON) + rng.gauss(0, GAUGE_NOISE)
        if self._count > self._variant.frozen_after and not math.isnan(reading):
            reading = FROZEN_IRON + (reading - iron) / 10  # it still flickers
        late = rng.randint(USUAL_LAG + 1, LATEST) if rng.random() < LATE_SHARE else USUAL_LAG
        return round(self.gauge(reading), 2), late

    def _watch_the_gauge(self, reading: float) -> None:
        """Where their own coils keep reading off, the operators slowly change their habit."""
        self._noticed_miss += NOTICED * (clip(IDEAL_IRON - reading, -3, 3) - self._noticed_miss)
        if abs(self._noticed_miss) > TOLERATED_IRON:
            self._habit_k += math.copysign(HABIT_STEP_K, self._noticed_miss)

    def _operate(self, lot: CoatingLot, strip: Strip) -> None:
        """What the operators would set. They are timid, differ by crew, and leave small errors alone."""
        noise, rounds = self._rng.gauss(0, 1.5), self._rng.random() < 0.5
        if not self._variant.learnable:
            rule = (
                534 + 0.77 * strip.class_offset_k + 0.45 * (lot.coating_g_m2 - 97) + 0.3 * (self._speed - 80)
            )
            self._operator_c = round(clip(rule + 2 * noise, *LIMITS_C), 1)
        elif lot.product == "GA":
            crew = CREW_BIASES_K[int(self._time // SHIFT_S) % len(CREW_BIASES_K)]
            wanted = clip(
                534 + 0.77 * (strip.ideal_c(self._speed) - 534) + crew + noise + self._habit_k, *LIMITS_C
            )
            if abs(wanted - self._operator_c) > 4:
                self._operator_c = round_to(wanted, 5 if rounds else 1)

    def _tags(self, lot: CoatingLot, strip: Strip) -> dict[str, Value]:
        return {
            "product": lot.product,
            "steel_class": lot.steel_class,
            "thickness": lot.thickness_mm,
            "width": lot.width_mm,
            "speed": self._speed,
            "coating_target": lot.coating_g_m2,
            "coating_gauge": self._gauge,
            "aluminium": strip.aluminium,
            "bath_temp": strip.bath_c,
            "jcf_temp": strip.jet_cooler_c,
            "thf_temp": round(min(549.0, lot.furnace_c + self._rng.gauss(0, 1.5)), 1),
            "af1_temp": strip.zones_c[0],
            "af2_temp": strip.zones_c[1],
        }
