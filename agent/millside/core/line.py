"""The line file as checked values. `millside.linefile` reads one from disk."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from millside.config.feeds import FeedName, FeedSettings
from millside.config.fields import AnyCase, File, Positive, Section, did_you_mean, matching
from millside.config.inputs import InputRules
from millside.config.links import Mqtt, OpcUa, Web
from millside.config.plc import Plc
from millside.core.law import HistoryRules, Law, Mapped


class ModelRules(Section):
    deadline_ms: Positive | None = None
    """Default: 500 with a heater, else 200."""
    max_gap: Positive | None = None
    """How far the model may be from the formula. Default: 15 for a mill or a heater, else a fifth of the
    limits' span, or as far as it has been right before."""
    max_correction: Annotated[float, Field(ge=0)] | None = None
    """How far the latest results may move the model's answer; 0 switches that off. Default: with a
    `quality`, its authority. Else ten times the bundle's RMSE, at most 15 for a mill, 20 for a heater, or
    a quarter of the limits' span."""
    range_margin: Annotated[float, Field(ge=0)] = 0.1
    """How far past its training range an input may go, as a share of that range, without probation."""


class WatchRules(Section):
    window: Annotated[int, Field(ge=10, le=100)] = 30
    """How many results the rolling scores cover."""
    max_bias: Positive | None = None
    """`report` allows half of this mean error. Default: 4 for a mill, 5 for a heater, else the RMSE."""
    rmse_factor: float | None = None
    """No longer used."""
    patience: int | None = None
    """No longer used."""
    max_spoilt: Annotated[float, Field(gt=0, le=1)] = 0.15
    """The share of three windows' coils that may come out bad on the agent's setpoints."""
    tolerance: Positive = 10
    """On a mill's pages, a bar whose crown is further than this from its target is bad, µm."""

    @property
    def unused_keys(self) -> list[str]:
        return [f"watch.{key}" for key in ("rmse_factor", "patience") if getattr(self, key) is not None]


class History(Section):
    """Column names in the history files that `train` reads."""

    target: str | None = None
    """The label. Default: `crown` for a mill, else `setpoint`."""
    time: str | tuple[str, str] | None = None
    """One column, or [date, time of day]. Default: the first column of dates, else the order of the rows."""
    group: str | None = None
    """Rows that a split keeps together. Default: the campaign, else `coil_id`."""
    good: str = "good"
    """A row that is bad or empty here is not learned from, unless it has a quality."""
    coil_id: str = "coil_id"
    """The coil's id."""
    quality: str = "quality"
    """The measured quality, for `setpoint.quality`."""


class JournalRules(Section):
    max_mb: Annotated[float, Field(ge=1)] = 3000
    """Past this size, the oldest records make room."""


class Line(Section):
    format: Literal[1] = 1
    """The format's version."""
    line: Annotated[str, matching(r"\w[\w.-]{0,63}", "a short name of letters, digits, _ . and -")]
    """The line's name, in messages, bundles and the service's name."""
    mode: Annotated[Literal["shadow", "live"], AnyCase] = "shadow"
    """Shadow computes, records and publishes as not valid, and writes nothing to the PLC."""
    simulated: bool = False
    """Lets a bundle or formula from simulated history run live."""
    bundle: File | None = None
    """The bundle's folder. Without one, the formula answers."""
    trusted_keys: list[File] = []
    """Ed25519 public keys. If any are listed, one must have signed the bundle."""
    state_dir: File = Path("state")
    """Holds the journal, certificates, logins and activated bundles."""
    plc: Plc
    """The link to the PLC, and its tags."""
    feeds: dict[FeedName, FeedSettings] = {}
    """Databases and MQTT topics that supply inputs or results."""
    setpoint: Law
    """The law, its limits and the fallback formula."""
    model: ModelRules = Field(default_factory=ModelRules)
    """When the model is not believed."""
    watch: WatchRules = Field(default_factory=WatchRules)
    """How the sources are scored."""
    history: History = Field(default_factory=History)
    """Column names for `train`."""
    journal: JournalRules = Field(default_factory=JournalRules)
    """The journal's size."""
    mqtt: Mqtt | None = None
    """Switches MQTT on."""
    opcua: OpcUa | None = None
    """Switches the agent's own OPC UA server on."""
    web: Web | None = None
    """Switches the web page and Prometheus metrics on."""

    @model_validator(mode="after")
    def _outputs_fit_the_law(self) -> Self:
        if outputs := self.plc.outputs:
            known = self.law.outputs()
            if foreign := sorted(outputs.of_the_law().keys() - known.keys()):
                hint = did_you_mean(foreign[0], [*known, *type(outputs).model_fields])
                raise ValueError(f"this law has no value for plc.outputs.{', '.join(foreign)}{hint}")
            scaled = {name: "scale" in tag.model_fields_set for name, tag in outputs.mapped().items()}
            self.law.check_scales(self.inputs, scaled)
        return self

    @model_validator(mode="after")
    def _feeds_fit(self) -> Self:
        taken = set(self.plc.inputs)
        for name, feed in self.feeds.items():
            if twice := taken & feed.inputs.keys():
                raise ValueError(f"feeds.{name}: the input {min(twice)} is mapped twice")
            if feed.mqtt and not self.mqtt:
                raise ValueError(f"feeds.{name} needs the line's broker: add the section mqtt")
            taken |= feed.inputs.keys()
        return self

    @property
    def law(self) -> Law:
        return self.setpoint

    @property
    def inputs(self) -> Mapped:
        """All that is read for each coil, by name."""
        inputs: dict[str, InputRules] = dict(self.plc.inputs)
        for feed in self.feeds.values():
            inputs |= feed.inputs
        return inputs

    @property
    def results(self) -> Mapped:
        """The parts of a result that the line reports, by name. Empty if it reports none."""
        parts: dict[str, InputRules] = {}
        for feed in self.feeds.values():
            parts |= feed.results
        return parts | self.plc.result_tags

    @property
    def derived_inputs(self) -> list[str]:
        """The inputs that the agent can work out with what this line file maps."""
        return self.law.derived_inputs(self.results)

    @property
    def history_rules(self) -> HistoryRules:
        return self.law.history_rules(self.inputs, self.results, self.target)

    @property
    def unit(self) -> str:
        """The setpoint's unit."""
        return self.law.unit

    @property
    def learns_live(self) -> bool:
        """Whether results teach it when live. A heater with no quality hears only its own setpoints."""
        return bool(self.law.quality or (self.results and not self.law.judged_by_good))

    @property
    def keeps_its_level(self) -> bool:
        """Whether only a person may move its setpoints' level far, whatever a gauge or a bundle says."""
        return self.law.quality is not None and self.model.max_correction is None

    def with_result_lag(self, lag: int | None) -> "Line":
        """For `--result-lag`: the derived inputs, too, must do without the latest results."""
        if lag is None:
            return self
        return self.model_copy(update={"setpoint": self.law.model_copy(update={"result_lag": lag})})

    @property
    def predicted_unit(self) -> str:
        return self.law.predicted_unit

    @property
    def target(self) -> str:
        """The label's column in history files."""
        return self.history.target or self.law.defaults.label

    @property
    def deadline_s(self) -> float:
        return (self.model.deadline_ms or self.law.defaults.deadline_ms) / 1000

    @property
    def max_gap(self) -> float:
        low, high = self.law.limits
        return self.model.max_gap or self.law.defaults.max_gap or (high - low) / 5

    @property
    def max_bias(self) -> float | None:
        return self.watch.max_bias or self.law.defaults.max_bias

    @property
    def answer_life_s(self) -> float:
        """How long after its request a PLC may still take an answer."""
        return self.plc.timeout_ms / 1000 if self.plc.timeout_ms else self.law.defaults.answer_life_s
