"""What passes through the core, and what the journal keeps."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from millside.core.correction import Correction
from millside.core.faults import Fault, Finding

AGENT = "agent"  # who works a switch where no person does
PLC = "plc"  # the origin of the results that come from its tags
RESULT_VALUES = ("measured", "good", "quality", "length", "rolling_time", "gap")
COUNTER_ENDS = {2**bits - 1 for bits in (7, 8, 15, 16, 31, 32)} | {-1}
UNFIT_ANSWER = {fault.key for fault in (Fault.INPUT_UNTRAINED, Fault.MODEL_WILD, Fault.MODEL_FAR)}

Value = float | str
Numbers = float | list[float]  # one value, or one for each stand
Source = Literal["none", "model", "formula"]
SOURCE_CODES: dict[Source, int] = {"none": 0, "model": 1, "formula": 2}


@dataclass
class Request:
    """It comes from the PLC with raw values. `inputs.convert` gives the form that a decision keeps."""

    coil_id: str
    sequence: int | None  # None where the trigger is not a counter
    time: float  # the wall clock, s since 1970
    steady: float  # a clock that does not step, s: for durations
    values: dict[str, Value | None]  # once converted: the good inputs, in engineering units
    flaws: dict[str, Finding] = field(default_factory=dict)  # the verdict on each of the others
    refusal: Finding | None = None  # why this snapshot cannot be answered at all
    raw: dict[str, Value | None] = field(default_factory=dict)  # what a tag held, where that is not its value


@dataclass
class Step:
    """A step test's next move."""

    test: int  # the plan's seed
    number: int  # from 1
    change: Annotated[float, Field(alias="change_um")]  # in the unit of the prediction, whatever that is


@dataclass(frozen=True)
class UsualSteps:
    """How a line's readings differ from one to the next."""

    size: float  # the geometric mean of those that are not 0
    repeats: float  # the share that are 0
    seen: int  # how many this rests on


@dataclass
class Situation:
    """All that a decision takes from outside its own request. It is recorded, so that replay is exact."""

    derived: dict[str, float] = field(default_factory=dict)
    frozen: list[str] = field(default_factory=list)
    restrictions: list[Finding] = field(default_factory=list)  # switches and latches that are in force
    no_trim: str | None = None  # why the mill's history forbids a trim
    gap: float | None = None  # the pause before this bar, s
    step: Step | None = None  # takes the place of the trim, unless a rule forbids any
    after_gap: bool = False  # requests may have been missed just before this one
    authority: float | None = None  # how far the results may move the model's answer from its anchor
    usual_steps: UsualSteps | None = None  # so that a gate which starts at this coil knows a working gauge
    remembered: list[int] = field(default_factory=list)  # old requests that a restart must read too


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
    correction: Correction | None = None  # its amount is part of `model`
    formula: float | None = None
    interval: tuple[float, float] | None = None  # 90 %, of the setpoint or of the crown at the preset
    product: str = ""  # the coils with which it shares an offset
    stepped: float = 0.0  # what a step test has added to the prediction, where the law has no trim
    trim: Trim | None = None
    outputs: dict[str, Numbers] = field(default_factory=dict)  # what else the law gives with the setpoint
    table_rows: dict[str, str] = field(default_factory=dict)  # the row of each table that the formula used
    bundle: str | None = None
    line: str | None = None  # its name
    line_hash: str | None = None
    id: int = field(default=0, compare=False)  # the journal gives it

    @property
    def valid(self) -> bool:
        return self.mode == "live" and self.source != "none"

    @property
    def reason(self) -> Finding:
        return self.findings[0]

    @property
    def step(self) -> Step | None:
        """The step test's move, if this coil got it."""
        return self.situation.step if self.stepped or (self.trim and any(self.trim.trim)) else None

    @property
    def model_was_fit(self) -> bool:
        """Whether the model had an answer for this coil that passed every check, used or not."""
        return self.model is not None and UNFIT_ANSWER.isdisjoint(each.reason for each in self.findings)

    @property
    def corrected_by(self) -> float | None:
        """The part of `model` that comes from the latest results, if there were any."""
        correction = self.correction
        return correction.amount if correction and (correction.results or correction.amount) else None

    @property
    def on_the_gauges_word(self) -> float:
        """The part of `model` that is beyond its baseline."""
        return self.correction.amount - self.correction.baseline if self.correction else 0.0

    @property
    def prediction(self) -> float | None:
        """The prediction that the setpoint rests on."""
        own = {"model": self.model, "formula": self.formula, "none": None}[self.source]
        return None if own is None else own + self.stepped


@dataclass
class Delivery:
    """What became of a decision's write to the PLC."""

    coil_id: str
    state: Literal["written", "not written", "failed", "superseded"]
    latency_ms: float  # from noticing the trigger
    detail: str = ""
    ack_expected: bool = False  # this PLC says whether it applies an answer
    request: int | None = None  # the id of its decision. The journal finds it, or gives 0 if there is none


@dataclass
class Ack:
    coil_id: str
    sequence: int | None
    accepted: bool
    request: int | None = None


@dataclass
class Outcome:
    """A coil's result, or a part of it, in engineering units. None is a value that was not given."""

    coil_id: str
    counter: int | None = None  # the PLC's count of results
    steady: float | None = None  # when the coil ended, if the agent saw that
    measured: float | None = None  # a cobble has none
    good: bool | None = None
    length: float | None = None
    rolling_time: float | None = None
    gap: float | None = None
    quality: float | None = None
    origin: str = PLC  # or the name of a feed or a file
    unreadable: list[str] = field(default_factory=list)  # values that the line reports, and this part lacks
    corrects: bool = True  # whether it counts for a coil that has a result already
    tested: float | None = None  # the lab's time, s since 1970
    withdrawn: list[str] = field(default_factory=list)  # values that its origin takes back
    other_tests: list[float | None] = field(default_factory=list)  # their times; it takes back none of those
    flaws: list[str] = field(default_factory=list)  # why values could not be read
    may_be_old: bool = False  # a broker has kept it, for no one knows how long
    line_hash: str | None = None  # of the line file that read it, if it was in the PLC before the session
    request: int | None = None

    @property
    def spoilt(self) -> bool:
        return self.good is False

    @property
    def sound(self) -> bool:
        """Whether the coil counts as good. One whose `good` was unreadable is neither sound nor spoilt."""
        return "good" not in self.unreadable if self.good is None else self.good

    def values(self) -> dict[str, Any]:
        """Those that were given."""
        return {name: value for name in RESULT_VALUES if (value := getattr(self, name)) is not None}


@dataclass
class Gap:
    """A stretch in which the agent may not have seen all that happened at the line."""

    requests: int | None  # how many were missed, or None if unknown. 0: only the clock was interrupted
    sequence: int | None = None  # of the last one that was missed, where known
    coil_id: str = ""


@dataclass
class Resync:
    """A list of bars from release 0.2.0's `resync`. Journals still hold these, and nothing acts on them."""

    who: str
    campaign: str
    bars: list[dict[str, Any]]


@dataclass
class Switch:
    """A change of something that lasts across restarts: a fallback channel, a latch, the active bundle."""

    name: str
    on: bool
    who: str
    why: str = ""
    value: str = ""


FollowUp = Delivery | Ack | Outcome
Record = Decision | FollowUp | Gap | Resync | Switch


def merge(earlier: Outcome | None, part: Outcome) -> Outcome:
    """A coil's result with one more part. Each value is the latest that was given."""
    if earlier is None:
        return part
    if not part.corrects:
        return earlier
    steady = part.steady if earlier.steady is None else earlier.steady
    unreadable = sorted({*earlier.unreadable, *part.unreadable, *part.withdrawn})
    values: dict[str, Any] = dict.fromkeys(part.withdrawn) | part.values()
    return replace(earlier, steady=steady, unreadable=unreadable, **values)


def follows(previous: int | None, counter: int | None) -> bool:
    """Whether no count was skipped. A counter may wrap, but a PLC that has restarted may have missed any."""
    if previous is None or counter is None or counter == previous + 1:
        return True
    return previous in COUNTER_ENDS and counter in (1, -previous - 1)


def skipped(previous: int | None, counter: int | None) -> int | None:
    """How many counts lie between the two. None if the counter went back."""
    if previous is None or counter is None or follows(previous, counter):
        return 0
    return counter - previous - 1 if counter > previous else None
