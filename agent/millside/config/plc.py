"""The line file's `plc` section: where each value lives in the PLC. Each protocol adds its own part."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from millside.config.fields import Section, expand
from millside.config.inputs import InputRules, Scaled

MAX_INPUTS = 2000
HOST = r"(\[[^\s@/]+\]|[^\s@/:?'\"]+)(:\d{1,5})?"  # with its port


def _fits_protocol(node: str, info: ValidationInfo) -> str:
    if check := (info.context or {}).get("check_node"):
        check(node)
    return node


Node = Annotated[str, AfterValidator(_fits_protocol)]


class Tag(Scaled):
    node: Node
    """The node id or address. For a value per stand: an array, or `{}` where the stand's number goes."""


class Input(InputRules, Tag):
    unit: str | None = None
    """The tag's own unit. Where the PLC states another, the input is refused."""
    index: Annotated[int, Field(ge=0)] | None = None
    """The element of an array, from 0. For a pattern, the first element."""
    length: Annotated[int, Field(ge=1)] | None = None
    """The array's length. A pattern expects its array to end with the last element mapped."""


def _long_form(value: Any) -> Any:
    return {"node": value} if isinstance(value, str) else value


def _expand_inputs(written: dict[str, Input]) -> dict[str, Input]:
    inputs: dict[str, Input] = {}
    from_arrays = []
    for key, tag in written.items():
        if not expand(key):
            raise ValueError(f"{key}: the pattern must count upwards")
        for position, (name, number) in enumerate(expand(key).items()):
            if name in inputs:
                raise ValueError(f"{name} is mapped twice")
            change: dict[str, Any] = {}
            if number is not None:
                change["column"] = tag.column and tag.column.replace("{}", str(number))
                if "{}" in tag.node:
                    change["node"] = tag.node.replace("{}", str(number))
                else:
                    change["index"] = (tag.index or 0) + position
                    from_arrays.append(name)
            inputs[name] = tag.model_copy(update=change)
        if len(inputs) > MAX_INPUTS:
            raise ValueError(f"more than {MAX_INPUTS} inputs")
    # An array that is one longer than expected may have every stand shifted by one.
    ends: dict[str, int] = {}
    for tag in inputs.values():
        ends[tag.node] = max(ends.get(tag.node, 0), (tag.index or 0) + 1)
    for name in from_arrays:
        tag = inputs[name]
        inputs[name] = tag.model_copy(update={"length": tag.length or ends[tag.node]})
    return inputs


Short = BeforeValidator(_long_form, json_schema_input_type=str | Tag)
Output = Annotated[Tag, Short]
Source = Annotated[Input, BeforeValidator(_long_form, json_schema_input_type=str | Input)]
Inputs = Annotated[dict[str, Source], AfterValidator(_expand_inputs)]


class OutputTags(Section, extra="allow"):
    """Besides these, any of the law's own outputs may be mapped."""

    __pydantic_extra__: dict[str, Output | None]

    valid: Output
    """True if the answer may be applied."""
    coil_id: Output
    """The request's coil id, echoed."""
    sequence: Output | None = None
    """With a counter as the trigger: its value. Without a checksum it is written last."""
    done: Output | None = None
    """With a Boolean trigger: raised last, and dropped once the trigger has dropped."""
    setpoint: Output | None = None
    """The setpoint: one value, or one for each stand."""
    source: Output | None = None
    """0 none, 1 model, 2 formula."""
    reason: Output | None = None
    """The reason's code, or its name in a string tag."""
    checksum: Output | None = None
    """Over the sequence, valid, the coil id and the values. Map it only if the PLC checks it."""
    heartbeat: Output | None = None
    """A counter that moves every 500 ms."""

    @model_validator(mode="after")
    def _one_output_commits(self) -> Self:
        if (self.sequence is None) == (self.done is None):
            raise ValueError("needs either sequence, for a counter, or done, for a Boolean trigger")
        return self

    def mapped(self) -> dict[str, Tag]:
        return {name: tag for name, tag in self if tag is not None}

    def of_the_law(self) -> dict[str, Tag]:
        """Those that not every line has."""
        return {name: tag for name, tag in self.__pydantic_extra__.items() if tag is not None}


class AckTags(Section):
    sequence: Node | None = None
    """The request that the PLC has settled, written last. A Boolean trigger's fall takes its place."""
    accepted: Node
    """True if it applied the agent's setpoint, false if it kept its own."""


class ResultTags(Section):
    trigger: Node
    """A counter that moves once the result's values are written."""
    coil_id: Node
    """The coil that the result is for."""
    measured: Source | None = None
    """Mill: the measured crown, NaN for a cobble. Other lines: the setpoint that was used; left out, it is
    the one that the PLC acknowledged."""
    quality: Source | None = None
    """The coil's measured quality, for `setpoint.quality`."""
    good: Source | None = None
    """False for a coil that must not be learned from."""
    length: Source | None = None
    """Mill: the rolled length, m."""
    rolling_time: Source | None = None
    """Mill: s."""
    gap: Source | None = None
    """Mill: the pause before this bar, s. Without it, the agent's own estimate is kept."""

    def values(self) -> dict[str, Input]:
        return {name: tag for name, tag in self if isinstance(tag, Input)}


class Plc(Section):
    scheme: ClassVar[str]
    first_aid: ClassVar[str]  # for a PLC that cannot be reached

    url: str
    trigger: Node
    """A counter whose change asks, or a Boolean whose rise asks. In shadow, the coil id tag will do."""
    begin: Node | None = None
    """A copy of the next trigger value, which the PLC sets before it touches the inputs."""
    coil_id: Node
    """The id of the coil that is asked about: text or a whole number."""
    heartbeat: Node | None = None
    """A value that the PLC changes at least once a second."""
    fallback: Node | None = None
    """A flag with which the PLC asks for the formula."""
    interval_ms: Annotated[int, Field(ge=1, le=5000)] = 10
    """The sampling and publishing interval to ask for. The PLC may revise it."""
    poll_ms: Annotated[int, Field(ge=20, le=500)] = 500
    """How often the trigger is read, besides any notifications. S7 and Modbus: 40."""
    timeout_ms: Annotated[int, Field(ge=200, le=600_000)] | None = None
    """How long the PLC waits for an answer. None is given later. Default: 1500 for a mill, else 5000."""
    settle_ms: Annotated[int, Field(ge=0, le=5000)] = 120
    """Without `begin`: how long the inputs must stand still before they are taken."""
    inputs: Inputs = {}
    """The tags that are read for each coil, by the model's and the formula's names for them."""
    outputs: OutputTags | None = None
    """The tags that are written, in live mode only."""
    ack: AckTags | None = None
    """The PLC's word on whether it applied an answer."""
    result: ResultTags | None = None
    """What became of a coil, for the scores and for retraining."""

    @classmethod
    def check_node(cls, section: Mapping[str, Any], node: str) -> None:
        """Raises ValueError unless the protocol knows this spelling. `section` is as it was written."""

    def in_full(self, node: str) -> str:
        """The one spelling that the exported lists of tags have."""
        return node

    def name_in(self, node: str) -> str | None:
        """The tag's name in the PLC's program, if its node has one."""
        return None

    def overlap(self, node: str, other: str) -> bool:
        """Whether a write to one would change the other, as far as the line file shows it."""
        return node == other

    def misplaced(self, node: str) -> str | None:
        """Why the PLC's program can declare no such tag there. It may be read, but is never written."""
        return None

    def unchecked_numbers(self) -> list[str]:
        """The keys for which only a `range` could show a wrong address or type, and that have none."""
        return []

    @property
    def output_tags(self) -> dict[str, Tag]:
        return self.outputs.mapped() if self.outputs else {}

    @property
    def result_tags(self) -> dict[str, Input]:
        return self.result.values() if self.result else {}

    @property
    def sources(self) -> dict[str, Input]:
        """The inputs and a result's values, by their keys under `plc`."""
        inputs = {f"inputs.{name}": tag for name, tag in self.inputs.items()}
        return inputs | {f"result.{name}": tag for name, tag in self.result_tags.items()}

    @model_validator(mode="after")
    def _settles_in_time(self) -> Self:
        if self.timeout_ms and not self.begin and 2 * self.settle_ms > self.timeout_ms:
            raise ValueError("settle_ms must be at most half of timeout_ms")
        return self

    @model_validator(mode="after")
    def _outputs_stand_alone(self) -> Self:
        taken = [self.trigger, self.begin, self.coil_id, self.heartbeat, self.fallback]
        taken += dict.fromkeys(tag.node for tag in self.inputs.values())
        for name, tag in self.output_tags.items():
            if why := self.misplaced(tag.node):
                raise ValueError(f"outputs.{name} is {tag.node}, but {why}")
            for node in filter(None, taken):
                if self.overlap(tag.node, node):
                    raise ValueError(f"outputs.{name} would overwrite {node}, which is mapped already")
            taken.append(tag.node)
        return self
