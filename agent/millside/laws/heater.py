"""The law of a galvannealing line's induction heater: a temperature, for a stated line speed."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from millside.config.fields import InputName, Positive, Section
from millside.core.coil import Arrival, Coil
from millside.core.formatting import number_text
from millside.core.inputs import Inputs
from millside.core.law import HistoryRules, Law, LawDefaults, LawMemory, LawOutput, LawWords, Mapped
from millside.core.records import Decision, Numbers, Situation

COATING_EXPECTED = "coating_expected"
GAUGE_WEIGHT = 0.2
GAUGE_OUTLIER = 0.15  # a gauge this far from the target is reading a stop or another coil
LINE_SPEEDS = (1.0, 300.0)  # m/min


class HeaterSettings(Section):
    speed: InputName = "speed"
    """The input with the line's speed, m/min."""
    min_speed: Positive = 40
    """Below this there is no recommendation, m/min."""
    speed_slope: float = 0.4
    """K per m/min, for the PLC's own speed compensation."""
    coating_target: InputName | None = None
    """The input with the coating weight that was ordered."""
    coating_gauge: InputName | None = None
    """With `coating_target`, this gives the model `coating_expected`: the target plus the gauge's bias."""

    @model_validator(mode="after")
    def _gauge_has_target(self) -> Self:
        if self.coating_gauge and not self.coating_target:
            raise ValueError("coating_gauge needs coating_target")
        return self


class CoatingGauge(LawMemory):
    """The gauge's running bias. At a request, the gauge still shows the coil before."""

    def __init__(self, heater: HeaterSettings) -> None:
        self.heater = heater
        self.bias = 0.0

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        target = arrival.coil.number(self.heater.coating_target)
        if target is not None:
            situation.derived[COATING_EXPECTED] = target + self._bias_after(arrival)

    def note_coil(self, arrival: Arrival) -> None:
        self.bias = self._bias_after(arrival)

    def _bias_after(self, arrival: Arrival) -> float:
        if arrival.previous is None or arrival.repeated or not arrival.in_step:
            return self.bias
        reading = arrival.coil.number(self.heater.coating_gauge)
        target = arrival.previous.number(self.heater.coating_target)
        if reading is None or target is None or abs(reading - target) > GAUGE_OUTLIER * target:
            return self.bias
        return self.bias + GAUGE_WEIGHT * (reading - target - self.bias)


class Heater(Law):
    """The prediction is the setpoint, and the PLC adjusts it for the line's speed."""

    defaults: ClassVar = LawDefaults(deadline_ms=500, max_gap=15, max_bias=5, max_correction=20)
    words: ClassVar = LawWords(predicted="Recommended", measured="Used")
    derivable = frozenset([COATING_EXPECTED])
    template_terms = (
        {"coating_target": 0.557, "speed": 0.4},
        {"coating_target": 0.835, "speed": 0.602},
        {"coating_target": 0.733, "speed": 0.528},
    )
    judged_by_good = True
    simulator = "cgl"

    law: Literal["direct"]
    """The prediction is the setpoint."""
    unit: str = "°C"
    """Shown beside the setpoint."""
    heater: HeaterSettings
    """Marks a galvannealing line."""

    @classmethod
    def reads(cls, section: dict[str, Any]) -> bool:
        return super().reads(section) and section.get("heater") is not None

    def derived_inputs(self, results: Mapped) -> list[str]:
        return [COATING_EXPECTED] if self.heater.coating_gauge else []

    def derived_from(self, name: str) -> list[str]:
        target = self.heater.coating_target
        return [target] if target and name == COATING_EXPECTED else []

    def new_memory(self, inputs: Mapped, results: Mapped) -> LawMemory:
        return CoatingGauge(self.heater) if self.heater.coating_gauge else LawMemory()

    def roles(self) -> dict[str, list[str]]:
        named = self.heater.model_dump(include={"speed", "coating_target", "coating_gauge"})
        return {role: [name] for role, name in named.items() if name}

    def least_speeds(self) -> dict[str, float]:
        return {self.heater.speed: self.heater.min_speed}

    def set_point(self, decision: Decision, prediction: float, inputs: Inputs) -> None:
        decision.setpoint = prediction
        decision.outputs["reference_speed"] = inputs.number(self.heater.speed)
        decision.outputs["speed_slope"] = self.heater.speed_slope

    def outputs(self) -> dict[str, LawOutput]:
        slope = self.heater.speed_slope
        return super().outputs() | {
            "reference_speed": LawOutput(
                "ReferenceSpeed", "The speed that the setpoint is for.", "m/min", LINE_SPEEDS, 1, applied=True
            ),
            "speed_slope": LawOutput(
                "SpeedSlope",
                "The setpoint's change with speed.",
                "K/(m/min)",
                (slope, slope),
                abs(slope) / 20,
                applied=True,
            ),
        }

    def plc_limits(self, inputs: Inputs) -> dict[str, list[tuple[float, float]]]:
        return super().plc_limits(inputs) | {"speed_slope": [(0.0, 1.0)]}

    def plc_block(self) -> tuple[str, dict[str, Numbers]]:
        _, limits = super().plc_block()
        return "cgl", limits | {"OwnSlope": self.heater.speed_slope}

    def explain_outputs(self, decision: Decision) -> list[str]:
        speed, slope = decision.outputs.get("reference_speed"), decision.outputs.get("speed_slope")
        if not isinstance(speed, float):
            return []
        return [f"That is for {number_text(speed)} m/min. The PLC adds {slope:g} K for each m/min more."]

    def reports_own_setpoint(self, coil: Coil, measured: float) -> bool:
        """A heater's result is the setpoint that was used. So if it applied ours, the result is ours."""
        return coil.applied

    def history_rules(self, inputs: Mapped, results: Mapped, label: str) -> HistoryRules:
        target, gauge = self.heater.coating_target, self.heater.coating_gauge
        return HistoryRules(
            looked_back_on=[name for name in (target, gauge) if name],
            sources={gauge: [COATING_EXPECTED]} if gauge else {},
            not_learned={gauge: "it reads the coil before"} if gauge else {},
            usual_terms=[name for name in (target, self.heater.speed) if name],
            usual_classes=True,
        )
