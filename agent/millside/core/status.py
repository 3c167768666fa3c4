"""What the agent tells the outside: on its status socket, on MQTT and with `--json`.

Scripts rely on the field names. A field that is added needs a default, so that a new command can still read
an older agent. Times are UTC in ISO 8601.
"""

import json
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, computed_field

from millside.core.account import Fate
from millside.core.faults import Fault, Finding
from millside.core.records import Source

Mode = Literal["shadow", "live"]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        return cls.model_validate(json.loads(text))

    def to_json(self, *, without: set[str] | None = None, indent: int | None = None) -> str:
        return json.dumps(self.model_dump(exclude=without), indent=indent)


class Answer(Message, extra="allow"):
    """One coil's answer. The law's own outputs follow these fields, under their own names."""

    id: int | None  # in the journal; None if that could not be written
    line: str
    coil_id: str
    sequence: int | None
    time: str
    expires: str
    mode: Mode
    source: Source
    valid: bool
    reason: str
    reason_code: int
    reason_text: str
    fate: Fate = Fate.UNKNOWN  # as far as it is known now
    unit: str
    interval: tuple[float, float] | None
    bundle: str | None
    latency_ms: float | None
    setpoint: float | list[float] | None
    prediction: float | None = None
    correction: float | None = None  # how much of the model's prediction comes from the latest coils

    @property
    def fault(self) -> Fault:
        return Fault.named(self.reason)

    @property
    def request(self) -> tuple[int | None, str]:
        """Tells one request from the next, whatever is learned later about its fate."""
        return self.id, self.time


class Alarm(Message):
    reason: str
    code: int
    health: str
    text: str
    detail: str
    action: str
    since: str

    @classmethod
    def of(cls, finding: Finding, since: str) -> Self:
        fault = finding.fault
        return cls(
            reason=fault.key,
            code=fault.code,
            health=fault.health.name.lower(),
            text=fault.text,
            detail=finding.detail,
            action=fault.action,
            since=since,
        )

    @property
    def fault(self) -> Fault:
        return Fault.named(self.reason)

    def __str__(self) -> str:
        return f"{self.text} ({self.detail})" if self.detail else self.text


class FallbackRequest(Message):
    channel: str
    place: str = Field(validation_alias="from", serialization_alias="from")  # the channel in words
    who: str
    why: str

    def __str__(self) -> str:
        return f"{self.who} from {self.place}: {self.why}" if self.why else f"{self.who} from {self.place}"


class FallbackState(Message):
    on: bool
    asks: tuple[FallbackRequest, ...]
    latches: tuple[str, ...]

    @property
    def who_asks(self) -> str:
        return "; ".join(map(str, self.asks))


class LinkStates(Message):
    plc: bool
    mqtt: bool | None  # None where the line has no broker


class RunningBundle(Message):
    id: str
    model: str
    origin: str


class CoilCount(Message):
    source: Source
    reason: str
    coils: int


class LeftOutCount(Message):
    """Results or messages from one source that were not used, for one reason."""

    source: str
    why: str
    count: int
    example: str  # the latest
    goes_on: bool

    @property
    def latest(self) -> str:
        return f"{self.source}: {self.why}: {self.example}"

    def __str__(self) -> str:
        return f"{self.count:,} from {self.source}, as {self.why}. The latest: {self.example}"


class BasicStatus(Message):
    """What is known even while the agent is stopped."""

    line: str
    online: bool
    mode: Mode
    fallback: FallbackState


class Status(BasicStatus):
    health: str
    source: Source  # for the next ordinary coil
    has_formula: bool
    links: LinkStates
    plc_interval_ms: float | None
    bundle: RunningBundle | None
    alarms: tuple[Alarm, ...]  # most severe first
    scores: dict[str, float]
    not_believed: dict[str, int] = {}  # among the latest coils' results, by reason
    left_out: tuple[LeftOutCount, ...] = ()
    authority: float | None = None  # how far results may move the model's answer from its anchor
    retraining: str | None = None  # why retraining would pay, if it would
    counts: tuple[CoilCount, ...]  # since the start
    missed: int = 0  # coils that are known to have got no answer, noticed since the start
    last: Answer | None
    line_hash: str
    started: str
    time: str

    @property
    def coils(self) -> int:
        return sum(count.coils for count in self.counts)

    def alarm(self, fault: Fault) -> Alarm | None:
        return next((alarm for alarm in self.alarms if alarm.reason == fault.key), None)

    @property
    def model_set_aside(self) -> Alarm | None:
        """The alarm that keeps the line on the formula. A line with no model at all has none."""
        causes = (alarm for alarm in self.alarms if alarm.fault.until)
        return next(causes, None) if self.source == "formula" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> str:
        """How the line is doing, in the same few words on every screen."""
        return self._verdict()[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def meaning(self) -> str:
        """What the headline means for the line."""
        shadow = "Shadow mode: setpoints are only recorded. The PLC gets none."
        return shadow if self.mode == "shadow" else self._verdict()[1]

    def _verdict(self) -> tuple[str, str]:
        last = self.last if self.last and self.last.mode == self.mode else None
        own_presets = "The line runs on the PLC's own presets."
        own_preset = "That coil runs on the PLC's own preset. The next is tried afresh."
        if self.source == "none":
            return "Giving no setpoints", own_presets
        if self.alarm(Fault.PLC_REJECTED):
            return "The PLC refuses the setpoints", own_presets
        if last and last.fate is Fate.UNDELIVERED:
            return "The last answer never reached the PLC", own_preset
        if last and last.fate is Fate.REFUSED:
            return "The PLC refused the last setpoint", own_preset
        if last and last.source == "none" and self.alarm(last.fault):
            return "No setpoint for the last coil", own_preset
        if cause := self.model_set_aside:
            ends = dict.fromkeys(alarm.fault.until for alarm in self.alarms if alarm.fault.until)
            until = " and ".join(ends)
            return "Running on the formula", f"{cause.text} Coils get the formula until {until}."
        with_alarm = "Working, with an alarm"
        if last and last.source == "formula" and self.alarm(last.fault):
            return with_alarm, "The last coil got the formula. See the alarm for what to do."
        if self.alarm(Fault.TRIMS_HARM):
            return with_alarm, "Bars get Level 2's preset, with no trim, until the latch is reset."
        if self.alarms:
            return with_alarm, "The line still gets setpoints. See the alarm for what to do."
        return "Working", f"Each coil gets its setpoint from the {self.source}."
