"""What the galvannealing line is asked to coat, drawn to match the statistics in the heater paper."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from millside_sim.plants.plant import clip, round_to

CLASS_OFFSETS_K = {"IF": -9.0, "CQ": -2.0, "BH": 4.0, "HSLA": 5.0, "DP": 12.0}
CLASS_SHARES = {"IF": 0.17, "CQ": 0.40, "BH": 0.18, "HSLA": 0.18, "DP": 0.07}
COATINGS = {70.0: 0.02, 80.0: 0.06, 90.0: 0.27, 100.0: 0.47, 110.0: 0.18}


@dataclass(frozen=True)
class CoatingLot:
    product: str  # GA is galvannealed; plain galvanised (GI) and stringer coils pass a cold heater
    steel_class: str
    thickness_mm: float
    width_mm: float
    coating_g_m2: float
    speed: float  # m/min
    jet_cooler_c: float
    furnace_c: float


def coils(rng: Random, shares: dict[str, float]) -> Iterator[CoatingLot]:
    """Each coil's lot. `shares` are those of the steel classes, and may change."""
    while True:
        yield from [_lot(rng, "GA", shares)] * rng.randint(2, 11)
        if rng.random() < 0.01:
            yield _lot(rng, "stringer", shares)
            for _ in range(rng.randint(2, 5)):
                yield from [_lot(rng, "GI", shares)] * rng.randint(2, 11)


def _lot(rng: Random, product: str, shares: dict[str, float]) -> CoatingLot:
    thickness = round(clip(rng.gauss(1.49, 0.36), 0.68, 2.32), 2)
    return CoatingLot(
        product,
        steel_class=rng.choices(list(shares), list(shares.values()))[0],
        thickness_mm=thickness,
        width_mm=round_to(806 + 720 * rng.betavariate(1.07, 2.06), 1),
        coating_g_m2=rng.choices(list(COATINGS), list(COATINGS.values()))[0],
        speed=80 - 34 * (thickness - 1.49) + rng.gauss(0, 8),
        jet_cooler_c=min(518, 446 + 21.6 * math.exp(rng.gauss(0, 0.42))),
        furnace_c=max(442, 549 - rng.gammavariate(1.45, 12.4)),
    )
