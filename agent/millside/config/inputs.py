"""What the line file says of an input, wherever it is read from."""

from typing import Annotated

from pydantic import Field, field_validator

from millside.config.fields import Section, Span


class Scaled(Section):
    scale: float = 1.0
    """Engineering value = the raw value x scale."""

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("must not be 0")
        return scale


class InputRules(Scaled):
    offset: float = 0.0
    """Added after the scale."""
    range: Span | None = None
    """What is physically possible, in engineering units."""
    max_repeats: Annotated[int, Field(ge=1, le=400)] | None = None
    """Frozen once the very same value has come for more coils in a row than this."""
    model: bool = True
    """Whether `train` gives it to the model."""
    column: str | None = None
    """Its header in history files, where that is not its name."""
