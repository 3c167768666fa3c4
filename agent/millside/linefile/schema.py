"""The whole line file's schema: the general sections, with those of each known law and protocol."""

from functools import cache
from typing import Annotated, Any, Union

from pydantic import Discriminator, Field, Tag, create_model

from millside.core.law import Law
from millside.core.line import Line
from millside.laws import LAWS
from millside.plc.protocols import AnyPlc


def law_of(section: Any) -> type[Law] | None:
    """The law that a `setpoint` section names."""
    if isinstance(section, Law):
        return type(section)
    return next((law for law in LAWS if isinstance(section, dict) and law.reads(section)), None)


def law_names() -> list[str]:
    return list(dict.fromkeys(law.key() for law in LAWS))


def line_model() -> type[Line]:
    return _with_laws(tuple(LAWS))


@cache
def _with_laws(laws: tuple[type[Law], ...]) -> type[Line]:
    choices = tuple(Annotated[law, Tag(law.__name__)] for law in laws)
    any_law: Any = Union[choices]  # noqa: UP007
    about = Line.model_fields["setpoint"].description
    section = Annotated[any_law, Discriminator(_tag_of), Field(description=about)]
    plc: Any = Annotated[AnyPlc, Field(description=Line.model_fields["plc"].description)]
    return create_model("Line", __base__=Line, plc=plc, setpoint=section)


def _tag_of(section: Any) -> str | None:
    law = law_of(section)
    return law.__name__ if law else None
