"""What the line file says of an input, wherever it is read from."""

from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from millside.config.fields import Section, Span
from millside.text import category_text, name_key, number_in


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
    column_scale: Annotated[float, Field(gt=0)] | None = None
    """Engineering value = the value in the plant's history files x column_scale. Default: 1."""
    map: dict[str, str] | None = None
    """What each code stands for, such as {1: GI, 2: GA}. A code that is not listed is a bad input."""
    category: bool | None = None
    """Whether a number is a name, such as a grade's code, and no quantity. Default: by its name."""

    @model_validator(mode="after")
    def _codes_are_not_quantities(self) -> Self:
        if self.map is not None and not self.map:
            raise ValueError("map lists no code")
        if self.map and len(self._meanings) < len(self.map):
            raise ValueError("map lists a code twice")
        if (self.map or self.category) and (self.is_scaled or self.column_scale):
            raise ValueError("a code is a name, so it takes no scale or offset")
        if self.map and self.range:
            raise ValueError("map lists the possible codes, so leave out `range`")
        return self

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def raw(self, value: float | str) -> float | str:
        """What its source holds for this engineering value."""
        for code in self.map or ():
            if name_key(category_text(self.meaning(code) or 0)) == name_key(category_text(value)):
                return code
        return value if isinstance(value, str) else (value - self.offset) / self.scale

    def meaning(self, code: float | str) -> float | str | None:
        """What `map` makes of a code. None if it is not listed."""
        return self._meanings.get(name_key(category_text(code)))

    @cached_property
    def _meanings(self) -> dict[str, float | str]:
        """They are numbers if they all can be, unless `category` says that they are names."""
        written = {name_key(category_text(code)): text for code, text in (self.map or {}).items()}
        numbers = {code: number for code, text in written.items() if (number := number_in(text)) is not None}
        return {**written} if self.category or len(numbers) < len(written) else {**numbers}
