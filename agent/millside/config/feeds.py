"""The line file's `feeds` section: inputs and results that come from outside the PLC."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from millside.config.fields import File, Positive, Section, expand, matching
from millside.config.inputs import InputRules

ResultPart = Literal["measured", "quality", "good", "length", "rolling_time", "gap"]

_PASSWORD = re.compile(r"(?i)//[^:/@]*:.*@|(password|pwd)(=|%3D)")
_PARAMETER = re.compile(r"(?<![:\w\\]):(\w+)(?![:\w])")  # as SQLAlchemy finds them


def _url(url: str, info: ValidationInfo) -> str:
    if _PASSWORD.search(url):
        raise ValueError("must not hold a password: name a password_file")
    if not re.fullmatch(r"[\w+]+://.+", url):
        raise ValueError(
            "must be an SQLAlchemy URL, such as sqlite:///setup.db or postgresql://user@host/mes"
        )
    scheme, _, file = url.partition(":///")
    if scheme.startswith("sqlite"):
        return f"{scheme}:///{(info.context or {}).get('folder', Path()) / file}"
    return url


def _long_form(value: Any) -> Any:
    return {"column": value} if isinstance(value, str | None) else value


def _expanded(written: dict[str, InputRules]) -> dict[str, InputRules]:
    inputs = {}
    for key, rules in written.items():
        for name, number in expand(key).items():
            if name in inputs:
                raise ValueError(f"{name} is mapped twice")
            column = rules.column and rules.column.replace("{}", str(number))
            inputs[name] = rules.model_copy(update={"column": column})
    return inputs


FeedValue = Annotated[InputRules, BeforeValidator(_long_form, json_schema_input_type=str | InputRules)]
_LEVEL = r"([^+#/\x00]*|\+)"
TopicFilter = Annotated[str, matching(rf"(?=.)({_LEVEL}/)*({_LEVEL}|#)", "a topic such as lab/iron or lab/+")]
ROW_RULE = r"mean|last|.+=.*"
RowRule = Annotated[str, matching(ROW_RULE, "mean, last, or a choice such as Analyte=Fe")]
RowRules = Annotated[
    tuple[RowRule, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
]


class FeedSettings(Section):
    sql: Annotated[str, AfterValidator(_url)] | None = None
    """An SQLAlchemy URL, with no password. An SQLite file's path is relative to the line file."""
    query: str | None = None
    """Gives one row for `:coil_id`. A query for results alone may instead list many coils with their ids."""
    password_file: File | None = None
    """Left out, the password is the systemd credential `sql-password`, if there is one."""
    mqtt: TopicFilter | None = None
    """A topic on the line's broker, with messages in JSON."""
    coil_id: str = "coil_id"
    """The key or column with the coil's id, in messages and in a list of results."""
    time: str | None = None
    """The key or column with the time of a test, or of a row's change. Default: `time` or `timestamp`.
    Write '' for none."""
    rows: RowRules = ()
    """For several rows of one test: `mean`, `last`, a choice such as `Analyte=Fe`, or a list of these."""
    reused_ids: bool = True
    """Set it to false if no two coils ever share an id, and the PLC comes back to a coil after others."""
    queue_limit: Annotated[int, Field(ge=1)] = 1000
    """How many messages the broker keeps for a client that is away or slow."""
    inputs: Annotated[dict[str, FeedValue], AfterValidator(_expanded)] = {}
    """The inputs that it supplies. Each is looked for under its `column`, then under its name."""
    result: dict[ResultPart, FeedValue] = {}
    """The parts of a result that it supplies, named as in `plc.result`, each with its column or key."""
    timeout_ms: Positive = 300
    """How long a request waits for these inputs. At most half of the PLC's timeout is used."""
    poll_s: Annotated[float, Field(ge=0.1)] = 2
    """How often a database is asked for results. Older coils are asked about less often."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.sql is None) == (self.mqtt is None):
            raise ValueError("needs either sql or mqtt")
        if (self.sql is None) != (self.query is None):
            raise ValueError("sql and query go together")
        if not self.inputs and not self.result:
            raise ValueError("needs inputs or a result")
        if self.query and re.search(r"""['"]:coil_id['"]""", self.query):
            raise ValueError("write :coil_id without quotes, as it is a bound parameter")
        if others := set(_PARAMETER.findall(self.query or "")) - {"coil_id"}:
            raise ValueError(f"the query's only parameter is :coil_id. For a colon, write \\:{min(others)}")
        if self.sql and self.inputs and not self.asks_by_coil:
            raise ValueError("the query must choose the coil, as in WHERE id = :coil_id")
        return self

    @property
    def results(self) -> dict[str, InputRules]:
        return {str(name): rules for name, rules in self.result.items()}

    @property
    def asks_by_coil(self) -> bool:
        return "coil_id" in _PARAMETER.findall(self.query or "")


FeedName = Annotated[
    str, matching(r"(?!plc$)\w[\w. -]{0,63}", "a short name other than plc, of letters, digits, _ . and -")
]
