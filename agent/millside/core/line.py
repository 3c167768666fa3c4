"""The line file as checked values. `millside.linefile` reads one from disk."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from millside.config.fields import AnyCase, File, Positive, Section, matching
from millside.config.links import Mqtt, OpcUa, Web
from millside.config.plc import Plc
from millside.config.setpoint import Bending, Direct, Heater


class ModelRules(Section):
    deadline_ms: Positive | None = None
    """Default: 500 with a heater, else 200."""
    max_gap: Positive | None = None
    """How far the model may be from the formula. Default: 15 for a mill or a heater, else no limit."""
    range_margin: Annotated[float, Field(ge=0)] = 0.1
    """How far past its training range an input may go, as a share of that range."""


class WatchRules(Section):
    window: Annotated[int, Field(ge=10, le=100)] = 30
    """How many results the rolling scores cover."""
    max_bias: Positive | None = None
    """A larger mean error over one window is drift. Default: 4 for a mill, 5 for a heater, else twice the
    RMSE limit."""
    rmse_factor: Annotated[float, Field(gt=1, le=2.5)] = 1.5
    """The RMSE limit, as a multiple of the bundle's RMSE."""
    patience: Annotated[int, Field(ge=1, le=4)] = 3
    """How many windows in a row must pass the RMSE limit, or lose to the formula, before that is drift."""
    max_spoilt: Annotated[float, Field(gt=0, le=1)] = 0.15
    """Heater: the share of the coils in those windows that may come out bad on the model's setpoint."""


class History(Section):
    """Column names in the history files that `train` reads."""

    target: str | None = None
    """The label. Default: `crown` for a mill, else `setpoint`."""
    time: str | None = None
    """Default: the first column of dates, else the order of the rows."""
    group: str | None = None
    """Rows that a split keeps together. Default: the campaign, else `coil_id`."""
    good: str = "good"
    """Rows where this is 0 or false are not learned from."""


class JournalRules(Section):
    max_mb: Annotated[float, Field(ge=1)] = 3000
    """Past this size, the oldest records make room."""


class Line(Section):
    format: Literal[1] = 1
    """The version of the line file format."""
    line: Annotated[str, matching(r"\w[\w.-]{0,63}", "a short name of letters, digits, _ . and -")]
    """The line's name, in messages, bundles and the service's name."""
    mode: Annotated[Literal["shadow", "live"], AnyCase] = "shadow"
    """Shadow computes, records and publishes as not valid, and writes nothing to the PLC."""
    simulated: bool = False
    """Lets a bundle that was trained on simulated history run live."""
    bundle: File | None = None
    """The bundle's folder. Without one, the formula answers."""
    trusted_keys: list[File] = []
    """Ed25519 public keys. Once one is listed, a bundle must be signed by one of them."""
    state_dir: File = Path("state")
    """Where the journal, certificates, logins and activated bundles are kept."""
    plc: Plc
    """The link to the PLC, and its tags."""
    setpoint: Annotated[Direct | Bending, Field(discriminator="law")]
    """The law, its limits and the fallback formula."""
    model: ModelRules = Field(default_factory=ModelRules)
    """When the model is not believed."""
    watch: WatchRules = Field(default_factory=WatchRules)
    """When the model counts as drifted."""
    history: History = Field(default_factory=History)
    """Column names for `train`."""
    journal: JournalRules = Field(default_factory=JournalRules)
    """The journal's size."""
    mqtt: Mqtt | None = None
    """Publishes each answer. Left out, it is off."""
    opcua: OpcUa | None = None
    """The agent's own OPC UA server. Left out, it is off."""
    web: Web | None = None
    """The web page and Prometheus metrics. Left out, they are off."""

    @model_validator(mode="after")
    def _outputs_fit_the_law(self) -> Self:
        outputs = self.plc.outputs.mapped() if self.plc.outputs else {}
        if names := self.foreign_outputs & set(outputs):
            raise ValueError(f"this law has no value for plc.outputs.{', '.join(sorted(names))}")
        if self.mill and self.plc.inputs[self.mill.per_stand(self.mill.preset)[0]].scale != 1:
            for name in sorted({"setpoint", "preset", "trim"} & set(outputs)):
                if "scale" not in outputs[name].model_fields_set:
                    raise ValueError(f"the bending presets have a scale, so state one for plc.outputs.{name}")
        return self

    @property
    def mill(self) -> Bending | None:
        return self.setpoint if isinstance(self.setpoint, Bending) else None

    @property
    def heater(self) -> Heater | None:
        return self.setpoint.heater if isinstance(self.setpoint, Direct) else None

    @property
    def foreign_outputs(self) -> set[str]:
        """The outputs that only another kind of line has."""
        names = set() if self.mill else {"preset", "trim", "crown_after"}
        return names if self.heater else names | {"reference_speed", "speed_slope"}

    @property
    def unit(self) -> str:
        """The setpoint's unit."""
        return self.setpoint.unit or ("°C" if self.heater else "")

    @property
    def predicted_unit(self) -> str:
        return "µm" if self.mill else self.unit

    @property
    def target(self) -> str:
        """The label's column in history files."""
        return self.history.target or ("crown" if self.mill else "setpoint")

    @property
    def deadline_s(self) -> float:
        return (self.model.deadline_ms or (500 if self.heater else 200)) / 1000

    @property
    def max_gap(self) -> float | None:
        return self.model.max_gap or (15 if self.mill or self.heater else None)

    @property
    def max_bias(self) -> float | None:
        return self.watch.max_bias or (4 if self.mill else 5 if self.heater else None)

    @property
    def answer_life_s(self) -> float:
        """How long after its request a PLC may still take an answer."""
        return 1.5 if self.mill else 5.0
