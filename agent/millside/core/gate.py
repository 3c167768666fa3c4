"""The gate: whether a result is believed, and why not. The agent, `train` and the reports all ask here.

It needs no `range` and no model. It judges a reading by the line file, and by the readings before it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import median
from typing import TypeVar

from millside.core.coil import Coil, Doubt
from millside.core.law import Law
from millside.core.records import UsualSteps

BORNE_OUT = 3  # so many far readings in a row, on one side of the target, are believed
QUIET = 0.4  # a step from one reading to the next is quiet below this share of the usual step
FLICKER = 0.8  # and a gauge that has frozen counts as frozen within this share of where it stands
# A working gauge takes a step that is a small share of its usual one with about this chance for each share.
CHANCE_PER_SHARE, LEAST_CHANCE = 0.42, 0.03
# A run of quiet steps is frozen if its chance is less than this. Operators keep a setpoint for a whole
# lot, and a process may rest, so a reading that is no noisy gauge's needs far more proof.
GAUGE_FROZEN, OTHER_FROZEN = 1e-7, 1e-18
FIRST_GUESS_STEPS, MEMORY_STEPS = 3, 100  # what the law's guess weighs, and how far back "usual" looks
REPEATS_TAUGHT, SIZES_TAUGHT = 8, 2  # by one run of quiet steps, so that a dead spell does not become usual
ODD_STEP = 20  # times the usual one
HINDSIGHT = 400  # coils

Label = TypeVar("Label")


class Gate:
    """Takes a line's coils in their order. A later reading may change the verdict on earlier ones."""

    def __init__(self, law: Law, usual: UsualSteps | None = None) -> None:
        self.law = law
        self._frozen_at: float | None = None
        self._least_chance = GAUGE_FROZEN if law.has_gauge else OTHER_FROZEN
        self.usual = usual or first_guess(law)
        self._latest: deque[tuple[Coil, float]] = deque(maxlen=HINDSIGHT)  # with their readings
        self._quiet_steps: list[float] = []  # the latest ones, in a row
        self._far: list[Coil] = []  # the latest coils, if they read far from the target on one side

    @property
    def frozen(self) -> bool:
        return self._frozen_at is not None

    def admit(self, coil: Coil) -> None:
        reading = self.law.reading(coil)
        coil.gate_doubt = None
        if reading is None:
            return
        if not self._latest and coil.decision:
            self.usual = coil.decision.situation.usual_steps or self.usual
        coil.gate_doubt = self.law.doubt_alone(coil)
        self._look_for_support(coil, reading)
        self._follow_steps(coil, reading)

    def _look_for_support(self, coil: Coil, reading: float) -> None:
        """A plant that has really gone far off shows that on the next coils too."""
        quality = self.law.quality
        if coil.gate_doubt is not Doubt.FAR or quality is None:
            self._far = []
            return
        if self._latest and (self._latest[-1][1] > quality.target) != (reading > quality.target):
            self._far = []
        self._far = [*self._far[1 - BORNE_OUT :], coil]
        if len(self._far) == BORNE_OUT and not self.frozen:
            for far in self._far:
                far.gate_doubt = None

    def _follow_steps(self, coil: Coil, reading: float) -> None:
        usual = self.usual.size
        step = abs(reading - self._latest[-1][1]) if self._latest else math.inf
        self._latest.append((coil, reading))
        if self._frozen_at is not None and abs(reading - self._frozen_at) < FLICKER * usual:
            _mark_frozen(coil)
        elif self.frozen or step >= QUIET * usual:
            repeats = [quiet for quiet in self._quiet_steps[:REPEATS_TAUGHT] if not quiet]
            self._learn([*repeats, *filter(None, self._quiet_steps[:SIZES_TAUGHT]), step])
            self._quiet_steps, self._frozen_at = [], None
        else:
            self._quiet_steps.append(step)
            if self._too_quiet(usual):
                self._freeze(reading, usual)

    def _freeze(self, reading: float, usual: float) -> None:
        run = list(takewhile(lambda each: abs(each[1] - reading) < FLICKER * usual, reversed(self._latest)))
        self._frozen_at = median(its_reading for _, its_reading in run)
        for coil, _ in run:
            _mark_frozen(coil)

    def _too_quiet(self, usual: float) -> bool:
        """Whether a working gauge would hardly have taken the latest steps."""
        widest = 0.0
        for count, step in enumerate(reversed(self._quiet_steps[-HINDSIGHT:]), 1):
            widest = max(widest, step)
            chance = CHANCE_PER_SHARE * widest / usual + self.usual.repeats + LEAST_CHANCE
            if chance**count < self._least_chance:
                return True
        return False

    def _learn(self, steps: list[float]) -> None:
        size, repeats, seen = self.usual.size, self.usual.repeats, self.usual.seen
        for step in filter(math.isfinite, steps):
            seen = min(seen + 1, MEMORY_STEPS)
            repeats += ((0.0 if step else 1.0) - repeats) / seen
            if step:  # an error code is a step like few others, so it counts for little
                size *= max(1 / ODD_STEP, min(step / size, ODD_STEP)) ** (1 / seen)
        self.usual = UsualSteps(size, repeats, seen)


def first_guess(law: Law, readings: Sequence[float] = ()) -> UsualSteps:
    """The law's, unless a history's readings are quieter or coarser. Half may be a dead gauge's."""
    size, repeats = law.usual_step, 0.05 if law.has_gauge else 0.5
    steps = [abs(later - earlier) for earlier, later in pairwise(readings)]
    if moves := sorted(filter(None, steps)):
        size = min(size, moves[3 * len(moves) // 4] / 2)
        repeats = max(repeats, 1 - len(moves) / len(steps))
    return UsualSteps(size, repeats, FIRST_GUESS_STEPS)


def through_the_gate(
    law: Law, coils: Iterable[tuple[Label, Coil]], usual: UsualSteps | None = None
) -> Iterator[tuple[Label, Coil]]:
    """For a whole history or journal. Each coil comes out once its verdict is final."""
    gate, waiting = Gate(law, usual), deque[tuple[Label, Coil]]()
    for label, coil in coils:
        gate.admit(coil)
        waiting.append((label, coil))
        if len(waiting) > HINDSIGHT:
            yield waiting.popleft()
    yield from waiting


def _mark_frozen(coil: Coil) -> None:
    if coil.gate_doubt is not Doubt.IMPOSSIBLE:
        coil.gate_doubt = Doubt.FROZEN
