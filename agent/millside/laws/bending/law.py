"""The mill's answers to what general code asks of a law."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import ClassVar, Literal

from millside.core.coil import Coil, Doubt
from millside.core.inputs import Inputs
from millside.core.law import HistoryRules, LawDefaults, LawMemory, LawOutput, LawWords, Mapped
from millside.core.model_card import Card
from millside.core.records import Decision, Numbers
from millside.core.steptest import StepDesign
from millside.laws.bending import history, physics, trim
from millside.laws.bending.backwards import works_backwards
from millside.laws.bending.campaign import MillMemory
from millside.laws.bending.features import DERIVED, ERRORS, LEVEL2_ERROR, TOTALS
from millside.laws.bending.settings import MillSettings

ROUNDING_KN = 0.5
COARSEST_KN = 5
CROWNS_UM = (-100.0, 300.0)
DEAD_GAUGE_UM = 0.5  # a gauge that is dead, or works in mm, reads less
SURE_CROWN_UM = 10  # no bar with such a target comes out with no crown at all
USUAL_STEP_UM = 1.5  # between the crowns of two bars of a lot
SINGLE_ROLES = {"width", "target", "carbon", "level2_crown", "campaign", "bar_number", "gap"}
STAND_ROLES = {"preset", "thickness", "gain", "blocked"}


class Bending(MillSettings):
    """The prediction is the crown error at Level 2's preset, and physics turns it into a trim."""

    defaults: ClassVar = LawDefaults(
        label="crown", answer_life_s=1.5, max_gap=15, max_bias=4, max_correction=15
    )
    words: ClassVar = LawWords(
        quantity="crown error",
        prediction="a crown error of {}",
        interval="crown at the preset",
        result="The measured crown",
        nothing="Level 2 alone",
        practice="Level 2 alone",
        shift="without trims the crown is {} {} than its target, and the caps bind",
    )
    derivable = frozenset(DERIVED)
    setpoint_outputs = ("setpoint", "trim")
    template_terms = ({"level2_error": 0.94, "d_width": -0.0125, "d_carbon": 41.5},)
    gives_trims = True
    simulator = "hsm"

    def derived_inputs(self, results: Mapped) -> list[str]:
        known = set(self.compared())
        if self.level2_crown:
            known.add(LEVEL2_ERROR)
        if self.campaign and results:
            known.update(["NO", *TOTALS["Lr"], *ERRORS])
            if "length" in results:
                known.update(TOTALS["Lm"])
            if "rolling_time" in results:
                known.update(TOTALS["Lw"])
        usual = [name for name in DERIVED if name in known]
        return usual + sorted(known.difference(usual))

    def derived_from(self, name: str) -> list[str]:
        if name == LEVEL2_ERROR and self.level2_crown:
            return [self.level2_crown, self.target]
        if name in ERRORS:
            return [self.target]
        compared = self.compared()
        return [compared[name]] if name in compared else []

    def new_memory(self, inputs: Mapped, results: Mapped) -> LawMemory:
        return MillMemory(self, inputs, results)

    def roles(self) -> dict[str, list[str]]:
        single = self.model_dump(include=SINGLE_ROLES, exclude_none=True)
        patterns = self.model_dump(include=STAND_ROLES, exclude_none=True)
        roles = {role: [name] for role, name in single.items()}
        return roles | {role: self.per_stand(pattern) for role, pattern in patterns.items()}

    def input_types(self) -> dict[str, Literal["BOOL", "DINT"]]:
        types: dict[str, Literal["BOOL", "DINT"]] = dict.fromkeys(self.per_stand(self.blocked), "BOOL")
        for name in filter(None, (self.campaign, self.bar_number)):
            types[name] = "DINT"
        return types

    @property
    def predicted_unit(self) -> str:
        return "µm"

    @property
    def aim_input(self) -> str:
        return self.target

    def set_point(self, decision: Decision, prediction: float, inputs: Inputs) -> None:
        decision.trim = chosen = trim.choose_trim(self, decision, prediction, inputs)
        decision.setpoint = [preset + step for preset, step in zip(chosen.preset, chosen.trim, strict=True)]

    def outputs(self) -> dict[str, LawOutput]:
        stands, unit = len(self.ranges), self.unit
        forces = min(low for low, _ in self.ranges), max(high for _, high in self.ranges)
        largest = max(self.stand_caps())
        trims = -largest, largest
        return {
            "setpoint": LawOutput("Setpoint", "Preset plus trim.", unit, forces, COARSEST_KN, stands, True),
            "prediction": LawOutput(
                "CrownBefore", "The predicted crown at Level 2's preset.", "µm", CROWNS_UM, 1
            ),
            "preset": LawOutput("Preset", "Level 2's bending preset.", unit, forces, COARSEST_KN, stands),
            "trim": LawOutput("Trim", "The change to the preset.", unit, trims, COARSEST_KN, stands, True),
            "crown_after": LawOutput("CrownAfter", "The predicted crown with the trim.", "µm", CROWNS_UM, 1),
        }

    def output_values(self, decision: Decision) -> dict[str, Numbers | None]:
        chosen = decision.trim
        if chosen is None:
            return dict.fromkeys(self.outputs())
        return {
            "setpoint": decision.setpoint,
            "prediction": chosen.crown_before,
            "preset": chosen.preset,
            "trim": chosen.trim,
            "crown_after": chosen.crown_after,
        }

    def plc_limits(self, inputs: Inputs) -> dict[str, list[tuple[float, float]]]:
        caps = [cap + ROUNDING_KN for cap in self.caps or [math.inf] * len(self.ranges)]
        setpoints = []
        for (low, high), name, cap in zip(self.ranges, self.per_stand(self.preset), caps, strict=True):
            preset = inputs.number(name)
            setpoints.append((max(preset - cap, low), min(preset + cap, high)))
        return {"setpoint": setpoints, "trim": [(-cap, cap) for cap in caps]}

    def plc_block(self) -> tuple[str, dict[str, Numbers]]:
        lowest, highest = [low for low, _ in self.ranges], [high for _, high in self.ranges]
        caps = list(map(float, self.stand_caps()))
        return "hsm", {"STANDS": len(self.ranges), "Lowest": lowest, "Highest": highest, "Cap": caps}

    def check_scales(self, inputs: Mapped, scaled_outputs: dict[str, bool]) -> None:
        first_preset = inputs[self.per_stand(self.preset)[0]]
        for name in ("preset", "setpoint", "trim"):
            if first_preset.scale != 1 and scaled_outputs.get(name) is False:
                raise ValueError(f"the bending presets have a scale, so state one for plc.outputs.{name}")

    def explain_step(self, decision: Decision) -> list[str]:
        return trim.explain_trim(decision.trim, self.unit) if decision.trim else []

    def right_value(self, coil: Coil) -> float | None:
        """The crown error that Level 2's preset alone would have given."""
        target, outcome = coil.number(self.target), coil.outcome
        if not target or outcome is None or outcome.measured is None or not coil.sound:
            return None
        return outcome.measured - target - coil.trim_effect

    @property
    def usual_step(self) -> float:
        return USUAL_STEP_UM

    def doubt_alone(self, coil: Coil) -> Doubt | None:
        crown, error = self.reading(coil), coil.claimed
        if crown is None or error is None:
            return None
        dead = abs(crown) < DEAD_GAUGE_UM and (coil.number(self.target) or 0) >= SURE_CROWN_UM
        return Doubt.IMPOSSIBLE if dead or not self.limits[0] <= error <= self.limits[1] else None

    def reach(self, coils: Iterable[Coil]) -> float:
        trims = [coil.decision.trim for coil in coils if coil.decision and coil.decision.trim]
        held_back = [abs(each.effect) for each in trims if each.binding in trim.LIMITS]
        return fmean(held_back) if held_back else 0.0

    def harm(self, coils: Sequence[Coil], card: Card | None) -> str | None:
        noise_um = card.scores.get("rmse") if card else None
        return "the crown moves against the trims" if works_backwards(coils, noise_um or 1) else None

    def step_design(self) -> StepDesign:
        return StepDesign("setpoint.gain_scale", self.gain_scale, 3, largest_size=10, usual_hours=24)

    def history_rules(self, inputs: Mapped, results: Mapped, label: str) -> HistoryRules:
        return history.history_rules(self, inputs, results, label)

    def trim_effect(self, inputs: Inputs, trims: list[float]) -> float:
        return physics.set_up(self, inputs).crown_change(trims)
