"""The line file's `plc` section: where each value lives in the PLC."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from millside.config.fields import AnyCase, File, Section, expand, matching
from millside.config.inputs import InputRules, Scaled

MAX_INPUTS = 2000


def _has_namespace(node: str, info: ValidationInfo) -> str:
    if not node.startswith("ns") and not (info.context or {}).get("namespace", True):
        raise ValueError(f"{node!r} names no namespace, so set plc.namespace")
    return node


URL = r"opc\.tcp://(\[[^\s@/]+\]|[^\s@/:]+)(:\d{1,5})?(/\S*)?"
Node = Annotated[
    str,
    matching(
        r"(ns=\d+;|nsu=[^;]+;)?(i=(\d|\{\})+|[sxb]=.+|g=[0-9a-fA-F-]{36})(;member=.+)?",
        "a node id such as s=Speed, i=1001, ns=3;s=Speed or nsu=urn:plant:plc;s=Speed",
    ),
    AfterValidator(_has_namespace),
]


class Tag(Scaled):
    node: Node
    """The node id. For a value per stand: an array, or an id with `{}` where the stand's number goes."""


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
    url: Annotated[str, matching(URL, "like opc.tcp://host:4840, with no password")]
    """Such as opc.tcp://host:4840. Left out, the port is 4840."""
    security: Annotated[Literal["sign-and-encrypt", "none"], AnyCase] = "sign-and-encrypt"
    """With sign-and-encrypt, the PLC must have been accepted with `millside cert trust`, or by `ca_file`."""
    ca_file: File | None = None
    """The plant's CA. It vouches for a PLC whose certificate it issued for the host in `url`."""
    cert_file: File | None = None
    """A certificate for the agent from the plant's CA, in place of the one that the agent makes."""
    key_file: File | None = None
    """Its private RSA key, with no passphrase."""
    username: str | None = None
    """Left out, the session is anonymous."""
    password_file: File | None = None
    """Left out, the password is the systemd credential `plc-password`."""
    password_in_clear: bool = False
    """With `security: none`, sends the password unencrypted to a PLC that takes it in no other way."""
    namespace: str | None = None
    """The namespace URI for node ids that name none."""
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
    """How often the trigger is also read, in case notifications stop."""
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

    @property
    def output_tags(self) -> dict[str, Tag]:
        return self.outputs.mapped() if self.outputs else {}

    @property
    def result_tags(self) -> dict[str, Input]:
        return self.result.values() if self.result else {}

    @model_validator(mode="after")
    def _settles_in_time(self) -> Self:
        if self.timeout_ms and not self.begin and 2 * self.settle_ms > self.timeout_ms:
            raise ValueError("settle_ms must be at most half of timeout_ms")
        return self

    @model_validator(mode="after")
    def _outputs_stand_alone(self) -> Self:
        taken = {tag.node for tag in self.inputs.values()}
        taken |= {
            node for node in (self.trigger, self.begin, self.coil_id, self.heartbeat, self.fallback) if node
        }
        for name, tag in self.output_tags.items():
            if tag.node in taken:
                raise ValueError(f"outputs.{name} would overwrite {tag.node}, which is mapped already")
            taken.add(tag.node)
        return self

    @model_validator(mode="after")
    def _certificate_has_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self
