"""The law for any line on which the prediction is the setpoint."""

from typing import Any, Literal

from pydantic import model_validator

from millside.core.law import Law


class Direct(Law):
    """The prediction is the setpoint."""

    law: Literal["direct"]
    """The prediction is the setpoint."""

    @classmethod
    def reads(cls, section: dict[str, Any]) -> bool:
        return super().reads(section) and section.get("heater") is None

    @model_validator(mode="before")
    @classmethod
    def _an_empty_heater_is_none(cls, section: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in section.items() if key != "heater"}
