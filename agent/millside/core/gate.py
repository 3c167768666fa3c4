"""The gate: whether a result is believed, and why not. The agent, `train` and the reports all ask here.

It needs no `range` and no model. It judges a reading by the line file, and by the readings before it.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from millside.core.coil import Coil, Doubt
from millside.core.law import Law

BORNE_OUT = 3  # so many far readings in a row, on one side of the target, are believed
QUIET = 0.4  # a step from one reading to the next is quiet below this share of the usual step
FLICKER = 0.8  # and a gauge that has frozen still counts as frozen below this share
# A working gauge takes a step that is a small share of its usual one with about this chance for each share.
CHANCE_PER_SHARE, LEAST_CHANCE = 0.42, 0.03
# A run of quiet steps is frozen if its chance is less than this. Operators keep a setpoint for a whole
# lot, and a process may rest, so a reading that is no noisy gauge's needs far more proof.
GAUGE_FROZEN, OTHER_FROZEN = 1e-7, 1e-18
FIRST_GUESS_STEPS, MEMORY_STEPS = 3, 100  # what the law's guess weighs, and how far back "usual" looks
TAUGHT_BY_A_RUN = 8  # steps at most, so that a dead spell does not become usual
HINDSIGHT = 400  # coils

Label = TypeVar("Label")


class Gate:
    """Takes a line's coils in their order. A later reading may change the verdict on earlier ones."""

    def __init__(self, law: Law) -> None:
        self.law = law
        self.frozen = False
        self._least_chance = GAUGE_FROZEN if law.has_gauge else OTHER_FROZEN
        self._log_step = math.log(law.usual_step)
        self._repeats = 0.05 if law.has_gauge else 0.5  # the share of steps that are exactly 0
        self._steps_seen = FIRST_GUESS_STEPS
        self._latest: deque[tuple[Coil, float]] = deque(maxlen=HINDSIGHT)  # with their readings
        self._quiet_steps: list[float] = []  # the latest ones, in a row
        self._far: list[Coil] = []  # the latest coils, if they read far from the target on one side

    def admit(self, coil: Coil) -> None:
        reading = self.law.reading(coil)
        coil.gate_doubt = None
        if reading is None:
            return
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
        usual = math.exp(self._log_step)
        step = abs(reading - self._latest[-1][1]) if self._latest else math.inf
        self._latest.append((coil, reading))
        if step >= (FLICKER if self.frozen else QUIET) * usual:
            self._learn([*self._quiet_steps[:TAUGHT_BY_A_RUN], step])
            self._quiet_steps, self.frozen = [], False
        elif self.frozen:
            _mark_frozen(coil)
        else:
            self._quiet_steps.append(step)
            self.frozen = self._too_quiet(usual)
            for earlier, its_reading in reversed(self._latest) if self.frozen else ():
                if abs(its_reading - reading) >= FLICKER * usual:
                    break
                _mark_frozen(earlier)

    def _too_quiet(self, usual: float) -> bool:
        """Whether a working gauge would hardly have taken the latest steps."""
        widest = 0.0
        for count, step in enumerate(reversed(self._quiet_steps[-HINDSIGHT:]), 1):
            widest = max(widest, step)
            chance = CHANCE_PER_SHARE * widest / usual + self._repeats + LEAST_CHANCE
            if chance**count < self._least_chance:
                return True
        return False

    def _learn(self, steps: list[float]) -> None:
        for step in filter(math.isfinite, steps):
            self._steps_seen = min(self._steps_seen + 1, MEMORY_STEPS)
            self._repeats += ((0.0 if step else 1.0) - self._repeats) / self._steps_seen
            if step:
                rise = min(math.log(step) - self._log_step, 3)  # an error code is a step like few others
                self._log_step += max(rise, -3) / self._steps_seen


def through_the_gate(law: Law, coils: Iterable[tuple[Label, Coil]]) -> Iterator[tuple[Label, Coil]]:
    """For a whole history or journal. Each coil comes out once its verdict is final."""
    gate, waiting = Gate(law), deque[tuple[Label, Coil]]()
    for label, coil in coils:
        gate.admit(coil)
        waiting.append((label, coil))
        if len(waiting) > HINDSIGHT:
            yield waiting.popleft()
    yield from waiting


def _mark_frozen(coil: Coil) -> None:
    if coil.gate_doubt is not Doubt.IMPOSSIBLE:
        coil.gate_doubt = Doubt.FROZEN
