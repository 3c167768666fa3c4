"""The building blocks of the line file's schema."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

PATTERN = re.compile(r"\{(\d{1,3})\.\.(\d{1,3})\}")


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        validate_default=True,
        defer_build=True,
    )


def expand(name: str) -> dict[str, int | None]:
    """`Fb{1..7}` stands for Fb1 to Fb7, each with its number. Any other name stands for itself."""
    match = PATTERN.search(name)
    if not match:
        return {name: None}
    return {name.replace(match[0], str(k)): k for k in range(int(match[1]), int(match[2]) + 1)}


def check_known(name: str, info: ValidationInfo) -> str:
    """Names are checked field by field against the context, so that all errors show in one pass."""
    known = (info.context or {}).get("inputs")
    if known is not None:
        check_among(name, known)
    return name


def check_among(name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"{name!r} is not one of the line's inputs{did_you_mean(name, known)}")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known."""
    close = get_close_matches(name, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _rising(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] >= span[1]:
        raise ValueError("must be [low, high], with low below high")
    return span


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return folder / path


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            shown = re.sub(r"//.*@", "//...@", text)  # a password must not reach the log
            raise ValueError(f"{shown!r} must be {expected}")
        return text

    return AfterValidator(check)


AnyCase = BeforeValidator(_lower)
Span = Annotated[tuple[float, float], AfterValidator(_rising)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Port = Annotated[int, Field(ge=1, le=65535)]
File = Annotated[Path, AfterValidator(_beside_file)]
InputName = Annotated[str, AfterValidator(check_known)]
