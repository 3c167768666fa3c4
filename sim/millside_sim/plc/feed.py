"""Coils for any line file: a simulated plant gives the inputs that it has, and the rest are drawn."""

import math
import re
from random import Random
from typing import Protocol

from millside.bundle.store import Store
from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal.queries import last_coil_id
from millside.plc.layout import choices
from millside.text import category_text, name_key, number_in
from millside_sim.plants.history import history_rows, make_plant
from millside_sim.plants.hsm.physics import STANDS
from millside_sim.plants.plant import Order, Plant, Result, Setpoint, Value

TRIAL_COILS = 200
CODES = 5  # how many are drawn for a category whose values nothing lists
# The plant's names for the inputs that have a job in a law, where they differ from the job's own name.
PLANT_NAMES = {"width": "B", "carbon": "C", "bar_number": "bar", "preset": "Fb", "thickness": "h"}


class Feed(Plant, Protocol):
    text: set[str]  # the inputs that hold text
    note: str  # where the coils come from, for the user
    length: int | None  # None if it has no end


class Simulated:
    length: int | None = None

    def __init__(self, line: Line, seed: int = 0) -> None:
        kind = line.law.simulator or "cgl"
        self.line, self.plant, self.rng = line, make_plant(kind, seed), Random(seed)
        own = Store(line).own_manifest()  # a missing bundle is for the agent to complain of
        self.known = {spec.name: spec for spec in own.card.inputs} if own else {}
        self.choices = choices(line)
        self.choices |= {
            n: list(s.categories) for n, s in self.known.items() if s.categories and n not in self.choices
        }
        trial = list(history_rows(make_plant(kind), TRIAL_COILS))
        self.sources = {
            name: source
            for name, source in _plant_names(line, set(trial[0])).items()
            if source in trial[0] and 2 * sum(self._fits(name, row[source]) for row in trial) > len(trial)
        }
        self._check_mill()
        drawn = [name for name in line.inputs if name not in self.sources]
        self.text = {name for name, source in self.sources.items() if isinstance(trial[0][source], str)}
        self.text |= {name for name in drawn if isinstance(self._draw(name), str)}
        self.note = f"the simulated {kind} plant" if self.sources else "random draws"
        if drawn and self.sources:
            self.note += f", with random draws for {', '.join(drawn)}"
        # The plant goes on from where an earlier rehearsal ended, so that no campaign starts twice.
        earlier = re.fullmatch(r"[HG]?0*(\d{1,5})", last_coil_id(line) or "")
        for _ in range(int(earlier[1]) if earlier else 0):
            self.plant.next_coil()
            self.plant.finish()

    def next_coil(self) -> Order:
        self.order = order = self.plant.next_coil()
        values = {
            name: order.values[self.sources[name]] if name in self.sources else self._draw(name)
            for name in self.line.inputs
        }
        return Order(order.coil_id, order.time, values)

    def finish(self, setpoint: Setpoint | None = None) -> Result:
        if setpoint and isinstance(setpoint.value, list):  # a shorter mill is the plant's last stands
            ahead = range(1, len(STANDS) - len(setpoint.value) + 1)
            setpoint = Setpoint([float(self.order.values[f"Fb{i}"]) for i in ahead] + setpoint.value)
        if self.line.law.simulator:
            return self.plant.finish(setpoint)
        used = setpoint.value if setpoint and isinstance(setpoint.value, float) else math.nan
        values = {"measured": used, "good": 1.0}
        if quality := self.line.law.quality:  # no physics is known, so every coil comes out on target
            values["quality"] = quality.target
        return Result(self.plant.finish().time, values, {})

    def _fits(self, name: str, value: Value) -> bool:
        if name in self.choices:
            return name_key(category_text(value)) in map(name_key, self.choices[name])
        span = self.line.inputs[name].range
        return not span or (not isinstance(value, str) and span[0] <= value <= span[1])

    def _draw(self, name: str) -> Value:
        """From what the model was trained on if that is known, else from the physical range."""
        if self.choices.get(name):
            choice = self.rng.choice(self.choices[name])
            numeric = all(number_in(option) is not None for option in self.choices[name])
            return float(choice) if numeric else choice
        tag = self.line.inputs[name]
        low, high = tag.range or (0, 1)
        if tag.category:
            return float(math.ceil(low) + self.rng.randint(0, min(CODES - 1, int(high - math.ceil(low)))))
        if (spec := self.known.get(name)) and spec.low is not None and spec.high is not None:
            low, high = spec.low, spec.high
        return float(f"{low + (high - low) * self.rng.betavariate(5, 5):.5g}")

    def _check_mill(self) -> None:
        """Drawn thicknesses and presets would make no bar that could be rolled."""
        roles = self.line.law.roles()
        needed = [name for role in ("width", "preset", "thickness") for name in roles.get(role, [])]
        if unfit := [name for name in needed if name not in self.sources]:
            raise MillsideError(
                f"the simulated mill, with its {len(STANDS)} stands, has no values in range for "
                f"{', '.join(unfit)}: use --replay with a history file"
            )


def _plant_names(line: Line, columns: set[str]) -> dict[str, str]:
    """The plant's name for each input: by the job that the line file gives it, else the same name.

    A shorter mill is the plant's last stands, for every value that the plant has for each stand.
    """
    stands = line.law.outputs()["setpoint"].length or len(STANDS)
    skipped = len(STANDS) - stands
    names = {"coating": "coating_target"}
    for name in line.inputs:
        match = re.fullmatch(r"(\D+)(\d+)", name)
        if match and all(f"{match[1]}{stand}" in columns for stand in range(1, len(STANDS) + 1)):
            names[name] = f"{match[1]}{int(match[2]) + skipped}"
    if classes := line.law.formula and line.law.formula.classes:
        names[classes.input] = "steel_class"
    for role, inputs in line.law.roles().items():
        stem = PLANT_NAMES.get(role, role)
        for stand, name in enumerate(inputs, skipped + 1):
            names[name] = stem if stem in columns else f"{stem}{stand}"
    return {name: names.get(name, name) for name in line.inputs}
