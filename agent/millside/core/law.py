"""What a law is: all that differs from one kind of line to another. The laws are in `millside.laws`.

General code asks the law, and never which law it has. The defaults here are those of the plainest law, whose
prediction is its setpoint.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from millside.config.fields import InputName, Section, Span
from millside.config.formula import Formula
from millside.config.inputs import InputRules
from millside.config.quality import Quality
from millside.core.coil import Arrival, Coil, Doubt
from millside.core.faults import Fault, Refusal
from millside.core.inputs import Inputs
from millside.core.model_card import Card
from millside.core.records import Decision, Numbers, Outcome, Situation
from millside.core.steptest import StepDesign
from millside.text import name_key

Mapped = Mapping[str, InputRules]  # a line's inputs, or the parts of its results, by name


@dataclass(frozen=True)
class LawDefaults:
    label: str = "setpoint"  # the label's column in history files
    deadline_ms: float = 200
    answer_life_s: float = 5.0  # how long after its request a PLC may still take an answer
    max_gap: float | None = None
    max_bias: float | None = None
    max_correction: float | None = None


@dataclass(frozen=True)
class LawWords:
    """What pages and explanations call things."""

    predicted: str = "Predicted"
    measured: str = "Measured"
    quantity: str = "setpoint"  # what is predicted
    prediction: str = "{}"  # a predicted value in a sentence
    interval: str = "right value"  # what the interval holds
    result: str = "The value that was reported"
    nothing: str = "a constant"  # what a line does with no model and no formula
    practice: str = "the operators"  # who sets a coil that gets no recommendation
    shift: str = "the results ask for setpoints {} {}"  # an amount, and "higher" or "lower"


@dataclass(frozen=True)
class LawOutput:
    """A number that the law gives with each answer."""

    title: str  # its name in the agent's OPC UA server and in Sparkplug; empty if it is not shown there
    about: str
    unit: str
    span: tuple[float, float]  # the values that it can have
    precision: float  # the largest rounding error that does no harm
    length: int | None = None  # where it has one value for each stand
    applied: bool = False  # the PLC acts on it, so the checksum covers it


@dataclass(frozen=True)
class HistoryRules:
    """How `train` reads a history table for this law."""

    looked_back_on: list[str] = field(default_factory=list)  # the inputs that the law's memory reads
    result_columns: dict[str, str] = field(default_factory=dict)  # of the further parts of a result
    sources: dict[str, list[str]] = field(default_factory=dict)  # a column, and what is derived from it
    campaign: str | None = None  # the input that names a run of coils which belong together
    counters: list[str] = field(default_factory=list)  # columns that may count the coils of such a run
    pause: str | None = None  # the input with the pause before a coil
    lead_time_s: float | None = None  # from a request until the coil is in the process
    trim_columns: list[str] = field(default_factory=list)  # hold the trims that were applied
    trim_inputs: list[str] = field(default_factory=list)  # the inputs that `Law.trim_effect` reads
    not_learned: dict[str, str] = field(default_factory=dict)  # inputs that no model gets, and why
    only_for_errors: list[str] = field(default_factory=list)  # inputs that no absolute model gets
    usual_terms: list[str] | None = None  # of the formula for a line file that has none
    usual_classes: bool = False  # that formula also has a constant for each steel class
    if_formula_fails: dict[str, float] = field(default_factory=dict)  # keys to set if it is no help


class LawMemory:
    """What a law carries from coil to coil. It learns only from records, so a restart rebuilds it."""

    def describe(self, arrival: Arrival, situation: Situation) -> None:
        """Adds this coil's derived inputs and restrictions to `situation`. The memory stays as it is."""

    def note_coil(self, arrival: Arrival) -> None:
        """The coil has been decided. Its result will show in that same coil."""


class Law(Section):
    """The line file's `setpoint` section, and all that follows from it."""

    defaults: ClassVar = LawDefaults()
    words: ClassVar = LawWords()
    derivable: ClassVar[frozenset[str]] = frozenset()  # the derived inputs that a formula may name
    setpoint_outputs: ClassVar[tuple[str, ...]] = ("setpoint",)  # a PLC that is answered needs one of them
    template_terms: ClassVar[tuple[dict[str, float], ...]] = ()  # of the formulas that `init` writes
    judged_by_good: ClassVar = False  # a coil that is not good was spoilt by its setpoint
    gives_trims: ClassVar = False  # its setpoint is a preset plus a `Trim`, which answers and pages then show
    simulator: ClassVar[str | None] = None  # the simulated plant that behaves like this kind of line

    law: str
    unit: str = ""
    """Shown beside the setpoint."""
    limits: Span
    """A result outside these is never given out."""
    formula: Formula | None = None
    """The fallback. Without it, a coil that the model cannot answer gets no recommendation."""
    only: dict[InputName, list[str]] = {}
    """Recommend only where these inputs have one of the listed values."""
    result_lag: Annotated[int, Field(ge=0, le=200)] = 0
    """How many earlier coils usually have no result yet when the PLC asks."""
    quality: Quality | None = None
    """Learns from each coil's measured quality, not from the setpoint used. Not for a mill."""

    @classmethod
    def key(cls) -> str:
        """What the line file says after `law:`."""
        [key] = get_args(cls.model_fields["law"].annotation)
        return str(key)

    @classmethod
    def reads(cls, section: dict[str, Any]) -> bool:
        """Whether this `setpoint` section is one of this law's."""
        return section.get("law") == cls.key()

    # Inputs

    def derived_inputs(self, results: Mapped) -> list[str]:
        """The inputs that its memory can work out from these results, in the model's order."""
        return []

    def derived_from(self, name: str) -> list[str]:
        """The inputs whose fault would pass straight into this derived input."""
        return []

    def new_memory(self, inputs: Mapped, results: Mapped) -> LawMemory:
        return LawMemory()

    def roles(self) -> dict[str, list[str]]:
        """The inputs that have a job in the law: one for each job, or one for each stand."""
        return {}

    def input_types(self) -> dict[str, Literal["BOOL", "DINT"]]:
        """The PLC's type for those inputs that are not quantities."""
        return {}

    def least_speeds(self) -> dict[str, float]:
        """Inputs below whose value, m/min, a coil gets no recommendation."""
        return {}

    def check_applicable(self, inputs: Inputs) -> None:
        """Refuses the coils that get no recommendation from any source."""
        for name, allowed in self.only.items():
            value = inputs.text(name)
            if name_key(value) not in map(name_key, allowed):
                raise Refusal(Fault.NOT_APPLICABLE, f"{name} is {value}")
        for name, least in self.least_speeds().items():
            speed = inputs.number(name)
            if speed < least:
                raise Refusal(Fault.TOO_SLOW, f"{speed:g} m/min")

    # From the prediction to the setpoint

    @property
    def predicted_unit(self) -> str:
        return self.unit

    @property
    def aim_input(self) -> str | None:
        """The input from which predictions count, where they are errors and not absolute values."""
        return None

    def set_point(self, decision: Decision, prediction: float, inputs: Inputs) -> None:
        """Puts the setpoint and any further outputs into the decision, or raises a Refusal."""
        decision.setpoint = prediction

    def outputs(self) -> dict[str, LawOutput]:
        """By their keys in `plc.outputs`. The checksum takes those that are applied in this order."""
        low, high = self.limits
        precision = (high - low) / 20
        return {
            "setpoint": LawOutput(
                "Setpoint", "The recommended setpoint.", self.unit, self.limits, precision, applied=True
            ),
            "prediction": LawOutput("", "The same as the setpoint.", self.unit, self.limits, precision),
        }

    def output_values(self, decision: Decision) -> dict[str, Numbers | None]:
        """A value for each of `outputs`: None where there is no recommendation."""
        values = {"setpoint": decision.setpoint, "prediction": decision.setpoint} | decision.outputs
        return {name: values.get(name) for name in self.outputs()}

    def plc_limits(self, inputs: Inputs) -> dict[str, list[tuple[float, float]]]:
        """What a careful PLC takes for this coil, for each element of each output that it applies."""
        applied = {name: output for name, output in self.outputs().items() if output.applied}
        return {name: [output.span] * (output.length or 1) for name, output in applied.items()}

    def plc_block(self) -> tuple[str, dict[str, Numbers]]:
        """Its function block's file in configs/plc, and this line's values for the block's settings."""
        return "generic", {"Lowest": self.limits[0], "Highest": self.limits[1]}

    def check_scales(self, inputs: Mapped, scaled_outputs: dict[str, bool]) -> None:
        """Raises ValueError if an output needs a scale. `scaled_outputs` says which have one."""

    def explain_outputs(self, decision: Decision) -> list[str]:
        """Sentences on what goes with the setpoint."""
        return []

    def explain_step(self, decision: Decision) -> list[str]:
        """Sentences on the way from the prediction to the setpoint."""
        return []

    # Afterwards

    @property
    def has_gauge(self) -> bool:
        """Whether its readings are a gauge's, which scatter from coil to coil."""
        return bool(self.quality or self.aim_input)

    @property
    def usual_step(self) -> float:
        """A first guess at how much a reading differs from the one before."""
        return self.quality.margin / 12 if self.quality else (self.limits[1] - self.limits[0]) / 100

    def reading(self, coil: Coil) -> float | None:
        """The part of a coil's result that the gate judges."""
        if coil.outcome is None or not coil.trusted:
            return None
        if self.quality:
            return coil.outcome.quality
        return None if coil.claimed is None else coil.outcome.measured

    def doubt_alone(self, coil: Coil) -> Doubt | None:
        """What speaks against a coil's reading, whatever the others are."""
        if self.quality and (reading := self.reading(coil)) is not None:
            widths = self.quality.widths_outside(reading)
            return Doubt.IMPOSSIBLE if widths >= 2 else Doubt.FAR if widths > 1 else None
        low, high = self.limits
        if coil.claimed is None or low - (high - low) / 2 <= coil.claimed <= high + (high - low) / 2:
            return None
        return Doubt.IMPOSSIBLE

    def reach(self, coils: Iterable[Coil]) -> float:
        """For a law that trims: how much of an error its limits have let it remove from these coils."""
        return 0.0

    def harm(self, coils: Sequence[Coil], card: Card | None) -> str | None:
        """For a law that trims: why these coils show that its trims work backwards, if they do."""
        return None

    def step_design(self) -> StepDesign | None:
        """How a step test runs on this line. None if no result would show a step's effect."""
        if self.quality is None:
            return None
        slope, size = self.quality.slope, self.quality.spoiling_distance / 4
        return StepDesign("setpoint.quality.slope", slope, size, largest_size=2 * size, usual_hours=168)

    def right_value(self, coil: Coil) -> float | None:
        """What a finished coil's result says would have been the right prediction, if it says so."""
        used = coil.setpoint_used
        if self.quality:
            measured = coil.outcome.quality if coil.outcome and coil.trusted else None
            return None if used is None or measured is None else self.quality.right_setpoint(used, measured)
        if used is None or not coil.sound:
            return None
        if self.reports_own_setpoint(coil, used):  # the agent must not learn from its own answer
            return None
        return used

    def reports_own_setpoint(self, coil: Coil, measured: float) -> bool:
        """Whether the result is only the agent's own answer, sent back. The PLC may have rounded it."""
        prediction = coil.decision.prediction if coil.decision else None
        if not coil.applied or prediction is None:
            return False
        low, high = self.limits
        coarsest = (high - low) / 20  # no PLC would hold this line's setpoints more roughly
        held = [prediction, *(round(prediction, places) for places in range(7) if 10**-places <= coarsest)]
        if coarsest >= 1:
            held.append(math.trunc(prediction))
        return any(math.isclose(measured, value, rel_tol=1e-6, abs_tol=coarsest / 1000) for value in held)

    def spoilt(self, outcome: Outcome) -> bool:
        """Whether the coil came out bad in a way that its setpoint decides."""
        if self.quality and outcome.quality is not None and not self.quality.is_good(outcome.quality):
            return True
        return outcome.spoilt and (self.judged_by_good or self.quality is not None)

    def history_rules(self, inputs: Mapped, results: Mapped, label: str) -> HistoryRules:
        return HistoryRules()

    def trim_effect(self, inputs: Inputs, trims: list[float]) -> float:
        """What the values of a history's `trim_columns` did to the label."""
        return 0.0
