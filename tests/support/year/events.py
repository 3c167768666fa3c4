"""What can happen to a plant and to its gauge."""

import math
from dataclasses import dataclass, field
from random import Random


class Lie:
    """A gauge that shows something else than its sound reading.

    `middle` is a usual reading, `margin` the distance that spoils a coil, and `noise` the usual scatter.
    """

    def __init__(self, kind, middle, margin, noise, seed):
        self.kind, self.middle, self.margin, self.noise = kind, middle, margin, noise
        self.random = Random(f"lie {kind} {seed}")
        self.sign, self.readings = self.random.choice((1, -1)), 0
        self.stuck_at = middle + self.sign * margin * self.random.uniform(0.15, 0.8)
        self.offset = self.sign * margin * self.random.uniform(0.6, 1.3)

    def __call__(self, reading):
        self.readings += 1
        return reading if math.isnan(reading) else LIES[self.kind](self, reading)

    def flicker(self, share):
        return self.random.gauss(0, share * self.noise)


LIES = {
    "frozen": lambda lie, _: lie.stuck_at + lie.flicker(0.1),
    "frozen exactly": lambda lie, _: lie.stuck_at,
    "frozen with its full noise": lambda lie, _: lie.stuck_at + lie.flicker(1),
    "saturated": lambda lie, sound: (max if lie.sign > 0 else min)(sound, lie.stuck_at),
    "offset": lambda lie, sound: sound + lie.offset,
    "drifting": lambda lie, sound: sound + lie.offset * lie.readings / 250,
    "reversed": lambda lie, sound: 2 * lie.middle - sound,
    "zeros": lambda lie, sound: 0.0 if lie.readings % 40 < 6 else sound,
    "another unit": lambda lie, sound: sound / 100 if lie.readings % 100 < 12 else sound,
    "typos": lambda lie, sound: 10 * sound if lie.random.random() < 0.05 else sound,
    "noisy": lambda lie, sound: sound + lie.flicker(4),
}
STRETCH = 500  # coils
# A year's 30 stretches, after a first one that is steady.
KINDS = {"steady": 12, "lie": 6, "step": 2, "ramp": 2, "new grade": 2, "lab files": 3, "outage": 2}
MISHAP_EVERY = 300  # coils between two restarts, and between two runs of missed coils
RETRAIN_EVERY = 5000  # coils, as from a timer


@dataclass
class Stretch:
    kind: str
    lie: str = ""
    size: float = 0.0  # of a step, a ramp or a new grade's offset: K or µm
    batch: int = 0  # the coils in a lab's file
    coils: int = STRETCH


@dataclass
class Calendar:
    stretches: list[Stretch]
    restarts: set[int] = field(default_factory=set)  # before these coils
    missed: set[int] = field(default_factory=set)
    retrainings: set[int] = field(default_factory=set)
    new_bundles: set[int] = field(default_factory=set)  # a retrained model is activated, better or not
    left_alone: float = math.inf  # from this stretch on, the engineer does not come


def draw_year(seed, coils, kinds=KINDS):
    random = Random(f"year {seed}")
    names = [kind for kind, count in kinds.items() for _ in range(count)]
    random.shuffle(names)
    lies, level, stretches = random.sample(sorted(LIES), len(LIES)), 0.0, [Stretch("steady")]
    for kind in names[: coils // STRETCH - 1]:
        size = random.uniform(4, 13) * (
            random.choice((1, -1)) if abs(level) < 2 else -math.copysign(1, level)
        )
        level += size if kind in ("step", "ramp") else 0
        if kind == "new grade":
            size = math.copysign(11, size)
        lie = lies.pop() if kind == "lie" else ""
        stretches.append(Stretch(kind, lie, size, random.choice((12, 24, 48)) if kind == "lab files" else 0))
    restarts, gaps = (random.sample(range(150, coils), coils // MISHAP_EVERY) for _ in range(2))
    missed = {start + each for start in gaps for each in range(random.choice((1, 1, 2, 5)))}
    return Calendar(stretches, set(restarts), missed, set(range(RETRAIN_EVERY, coils, RETRAIN_EVERY)))
