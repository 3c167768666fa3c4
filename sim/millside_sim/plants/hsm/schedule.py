"""What the mill is asked to roll: coffin-shaped campaigns of bars, in lots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

from millside_sim.plants.plant import clip, round_to

ELEMENTS = ("C", "Si", "Mn", "Cr", "Ni", "others")
STRAIN_SHARES = (0.23, 0.21, 0.175, 0.135, 0.115, 0.08, 0.055)
WARM_UP_BARS = 6
CAMPAIGNS_PER_BACKUP_SET = 40


@dataclass(frozen=True)
class Grade:
    share: float
    chemistry: tuple[float, ...]  # %, in the order of ELEMENTS
    character: float  # how far it rolls from what Level 2 expects
    offset_um: float = 0.0  # of its crown, besides


GRADES = (
    Grade(0.07, (0.003, 0.01, 0.12, 0.02, 0.01, 0.09), -1.2),
    Grade(0.22, (0.03, 0.02, 0.22, 0.02, 0.01, 0.06), -0.5),
    Grade(0.26, (0.08, 0.03, 0.40, 0.03, 0.01, 0.06), -0.1),
    Grade(0.27, (0.17, 0.15, 0.45, 0.03, 0.02, 0.07), 0.3),
    Grade(0.07, (0.16, 0.25, 1.35, 0.05, 0.02, 0.12), 1.1),
    Grade(0.08, (0.24, 0.22, 1.20, 0.30, 0.08, 0.10), 0.7),
    Grade(0.03, (0.66, 0.24, 0.95, 0.18, 0.05, 0.08), 1.6),
)


@dataclass(frozen=True)
class RollCampaign:
    id: int
    work_rolls_mm: list[float]
    backup_rolls_mm: list[float]


@dataclass(frozen=True)
class RollingLot:
    grade: Grade
    width_mm: float
    exit_mm: float
    target_um: float


@dataclass(frozen=True)
class Bar:
    campaign: RollCampaign
    number: int  # in its campaign, from 1
    lot: RollingLot
    chemistry: list[float]
    thicknesses_mm: list[float]  # at the entry, then after each stand
    entry_crown_um: float
    speed_m_s: float
    exit_c: float
    length_m: float
    gap_s: float  # the pause before it; 0 for a campaign's first


def bars(rng: Random, grades: list[Grade]) -> Iterator[Bar]:
    """`grades` may change from one campaign to the next."""
    for index in count():
        if index % CAMPAIGNS_PER_BACKUP_SET == 0:
            backups = [round(rng.uniform(1480, 1600), 1) for _ in range(7)]
        works = [round(rng.uniform(*((810, 850) if i < 4 else (640, 700))), 1) for i in range(7)]
        campaign = RollCampaign(index + 1, works, backups)
        for number, lot in enumerate(_coffin(rng, grades), 1):
            yield _bar(rng, campaign, number, lot)


def _coffin(rng: Random, grades: list[Grade]) -> list[RollingLot]:
    """Each bar's lot: quickly up to the widest strip, then slowly down."""
    size, widest, last = rng.randint(45, 85), rng.uniform(1300, 1630), rng.uniform(1020, 1250)
    lots = [_lot(rng, grades, 1200 + (widest - 1200) * k / (WARM_UP_BARS - 1)) for k in range(WARM_UP_BARS)]
    while len(lots) < size:
        progress = (len(lots) - WARM_UP_BARS) / (size - WARM_UP_BARS)
        lots += [_lot(rng, grades, widest + (last - widest) * progress)] * rng.randint(2, 9)
    return lots[:size]


def _lot(rng: Random, grades: list[Grade], width_mm: float) -> RollingLot:
    grade = rng.choices(grades, [grade.share for grade in grades])[0]
    exit_mm = round(clip(3.25 * (width_mm / 1330) ** 1.3 * math.exp(rng.gauss(0, 0.29)), 1.6, 6.5), 2)
    target = clip(round_to(4 + 11.5 * exit_mm + rng.gauss(0, 7), 5), 20.0, 85.0)
    return RollingLot(grade, round_to(width_mm, 1), exit_mm, target)


def _bar(rng: Random, campaign: RollCampaign, number: int, lot: RollingLot) -> Bar:
    thicknesses = [min(46.0, 32 + 2 * lot.exit_mm)]
    shares = [share * rng.uniform(0.96, 1.04) for share in STRAIN_SHARES]
    strain = math.log(thicknesses[0] / lot.exit_mm) / sum(shares)
    for share in shares:
        thicknesses.append(thicknesses[-1] * math.exp(-share * strain))
    gap = rng.uniform(300, 1500) if rng.random() < 0.03 else rng.uniform(40, 110)
    return Bar(
        campaign,
        number,
        lot,
        chemistry=[round(part * rng.uniform(0.94, 1.06), 4) for part in lot.grade.chemistry],
        thicknesses_mm=[round(thickness, 3) for thickness in thicknesses],
        entry_crown_um=round(6 * thicknesses[0], 1),
        speed_m_s=round(clip(7.3 * (3.2 / lot.exit_mm) ** 0.6, 4, 11), 2),
        exit_c=round(rng.gauss(875, 15), 1),
        length_m=round(rng.gauss(21, 2) * 1e9 / (7850 * lot.width_mm * lot.exit_mm), 1),
        gap_s=round(gap, 1) if number > 1 else 0.0,
    )
