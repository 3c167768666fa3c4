"""What passes through the core, and what the journal keeps."""

from dataclasses import dataclass, field
from typing import Any, Literal

from millside.core.faults import Finding

AGENT = "agent"  # who works a switch where no person does

Value = float | str
Numbers = float | list[float]  # one value, or one for each stand
Source = Literal["none", "model", "formula"]
SOURCE_CODES: dict[Source, int] = {"none": 0, "model": 1, "formula": 2}


@dataclass
class Request:
    coil_id: str
    sequence: int | None  # None where the trigger is not a counter
    time: float  # the wall clock, s since 1970
    steady: float  # a clock that does not step, s: for durations
    values: dict[str, Value | None]  # as the PLC held them, before any scale
    flaws: dict[str, Finding] = field(default_factory=dict)  # the inputs whose status was not good
    void: Finding | None = None  # why this snapshot cannot be answered at all


@dataclass
class Step:
    """A step test's next move."""

    test: int  # the plan's seed
    number: int  # from 1
    change_um: float


@dataclass
class Situation:
    """All that a decision takes from outside its own request. It is recorded, so that replay is exact."""

    derived: dict[str, float] = field(default_factory=dict)
    frozen: list[str] = field(default_factory=list)
    holds: list[Finding] = field(default_factory=list)  # switches and latches that are in force
    no_trim: str | None = None  # why the mill's history forbids a trim
    gap: float | None = None  # the pause before this bar, s
    step: Step | None = None  # takes the place of the trim, unless a rule forbids any


@dataclass
class Trim:
    preset: list[float]
    trim: list[float]
    effect: float  # the expected change of the exit crown, µm
    crown_before: float | None
    crown_after: float | None
    binding: str  # the limit or rule that decided the size


@dataclass
class Decision:
    request: Request
    situation: Situation
    mode: Literal["shadow", "live"]
    source: Source = "none"
    findings: list[Finding] = field(default_factory=list)  # the first one is the reason
    setpoint: Numbers | None = None
    model: float | None = None  # each source's prediction, used or not; for a mill, the crown error
    formula: float | None = None
    interval: tuple[float, float] | None = None  # 90 %, of the setpoint or of the crown at the preset
    trim: Trim | None = None
    outputs: dict[str, Numbers] = field(default_factory=dict)  # what else the law gives with the setpoint
    bundle: str | None = None
    line_hash: str | None = None

    @property
    def reference_speed(self) -> Any:
        return self.outputs.get("reference_speed")

    @property
    def speed_slope(self) -> Any:
        return self.outputs.get("speed_slope")

    @property
    def valid(self) -> bool:
        return self.mode == "live" and self.source != "none"

    @property
    def reason(self) -> Finding:
        return self.findings[0]

    @property
    def step(self) -> Step | None:
        """The step test's move, if this bar got it."""
        return self.situation.step if self.trim and any(self.trim.trim) else None

    @property
    def prediction(self) -> float | None:
        """The prediction that the setpoint rests on."""
        return {"model": self.model, "formula": self.formula, "none": None}[self.source]


@dataclass
class Delivery:
    """What became of a decision's write to the PLC."""

    coil_id: str
    state: Literal["written", "not written", "failed", "superseded"]
    latency_ms: float  # from noticing the trigger
    detail: str = ""


@dataclass
class Ack:
    coil_id: str
    sequence: int
    accepted: bool


@dataclass
class Outcome:
    """A finished coil, in engineering units."""

    coil_id: str
    counter: int | None
    steady: float
    measured: float | None  # None for a cobble
    good: bool = True
    length: float | None = None
    rolling_time: float | None = None
    gap: float | None = None


@dataclass
class Rolled:
    """A bar from the plant's own records."""

    values: dict[str, Value]  # the inputs that later bars look back on
    outcome: Outcome
    gap: float | None = None
    trim_effect: float = 0.0


@dataclass
class Resync:
    """The running roll campaign from its first bar on, to make up for bars that the agent missed."""

    who: str
    campaign: str
    bars: list[Rolled]


@dataclass
class Switch:
    """A change of something that lasts across restarts: a fallback channel, a latch, the active bundle."""

    name: str
    on: bool
    who: str
    why: str = ""
    value: str = ""


def follows(previous: int | None, counter: int | None) -> bool:
    """Whether no count was skipped. A counter that wraps, or whose PLC restarts, goes on at 1."""
    if previous is None or counter is None:
        return True
    return counter in (previous + 1, 1, -previous - 1)
