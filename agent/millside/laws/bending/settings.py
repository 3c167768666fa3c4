"""The `setpoint` section of a mill's line file."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from millside.config.fields import InputName, Positive, Share, Span, check_known
from millside.core.law import Law
from millside.laws.bending.features import CHANGES

# For most stands, and for the last ones.
CAP_KN, LAST_CAPS_KN = 300, (200, 150, 100)
GAP_GAIN, LAST_GAP_GAINS = 0.035, (0.080, 0.080, 0.080)  # µm per kN at 1250 mm
RESERVE, LAST_RESERVES = 0.1, (0.2,)


class MillSettings(Law):
    law: Literal["bending"]
    """The prediction is the crown error, and the setpoint is the preset plus a trim."""
    unit: str = "kN"
    """Shown beside the setpoint."""
    limits: Span = (-40, 40)
    """The largest believable crown error, µm."""
    ranges: Annotated[list[Span], Field(min_length=1, max_length=32)]
    """Each stand's actuator range, kN for both sides together."""
    caps: list[Annotated[float, Field(ge=0)]] | None = None
    """The largest trim of each stand, kN. Default: 0, then 300, with 200, 150 and 100 on the last three."""
    reserves: list[Annotated[float, Field(ge=0, lt=0.5)]] | None = None
    """The share of each range kept free at both ends. Default: 0.1, and 0.2 on the last stand."""
    gap_gains: list[Positive] | None = None
    """µm of roll-gap crown per kN at 1250 mm. Default: 0.035, and 0.080 on the last three stands."""
    gain_scale: Positive = 1.0
    """Multiplies every gain. `millside steptest` measures it."""
    preset: str = "Fb{}"
    """The inputs with Level 2's bending presets; `{}` is the stand's number."""
    thickness: str = "h{}"
    """The inputs with each stand's exit thickness, mm."""
    gain: str | None = None
    """Inputs with Level 2's gains, µm of exit crown per kN, to replace the computed ones."""
    blocked: str | None = None
    """Inputs that are not 0 while a stand is dummied or in manual."""
    width: InputName = "B"
    """The input with the strip's width, mm."""
    target: InputName = "target"
    """The input with the target crown, µm."""
    carbon: InputName | None = None
    """The input with the carbon content."""
    changes: list[InputName] = []
    """More inputs whose change since the last bar the model gets, as d_NAME."""
    level2_crown: InputName | None = None
    """The input with Level 2's own predicted crown."""
    campaign: InputName | None = None
    """The input with the work-roll campaign's id. With `plc.result`, the agent keeps the history."""
    bar_number: InputName | None = None
    """The input with the bar's number in its campaign, from 1. It shows whether bars were missed."""
    gap: InputName | None = None
    """The input with the pause that this bar will have had, s. Without it, the agent times the pause."""
    lead_time_s: Annotated[float, Field(ge=0)] = 25
    """From the request until the bar reaches the last stand."""
    result_lag: Annotated[int, Field(ge=0, le=5)] = 0
    """How many earlier bars have no result yet when the PLC asks. Training then does without them too."""
    dead_band_um: Annotated[float, Field(ge=0)] = 2
    """A smaller predicted error gets no trim."""
    aim: Share = 0.7
    """The share of the model's predicted error that a trim aims to remove."""
    formula_aim: Share = 0.5
    """The same for the formula. 0 makes Level 2's preset the fallback."""
    flatness_share: Share = 0.5
    """The share of each stand's flatness window that a trim may use."""
    warm_up_bars: Annotated[int, Field(ge=0)] = 3
    """Bars with no trim after a roll change or a long stop."""
    long_stop_s: Positive = 900
    """A pause this long restarts the warm-up."""

    @field_validator("caps", "reserves", "gap_gains")
    @classmethod
    def _one_a_stand(cls, values: list[float] | None, info: ValidationInfo) -> list[float] | None:
        if values is not None and len(values) != len(info.data.get("ranges", values)):
            raise ValueError(f"needs {len(info.data['ranges'])} values, as many as `ranges`")
        return values

    @field_validator("preset", "thickness", "gain", "blocked")
    @classmethod
    def _mapped_for_each_stand(cls, pattern: str | None, info: ValidationInfo) -> str | None:
        if pattern is not None:
            stands = len(info.data.get("ranges", ()))
            if "{}" not in pattern:
                raise ValueError("needs {} where the stand's number goes")
            for number in range(1, stands + 1):
                check_known(pattern.replace("{}", str(number)), info)
        return pattern

    @field_validator("quality")
    @classmethod
    def _the_crown_is_the_quality(cls, quality: object) -> None:
        if quality is not None:
            raise ValueError("a mill already steers by its measured crown, so leave this out")

    @model_validator(mode="after")
    def _late_results_cannot_time_a_pause(self) -> Self:
        if self.result_lag and not self.gap:
            raise ValueError("result_lag needs gap, because a late result cannot time the pause")
        return self

    def compared(self) -> dict[str, str]:
        """The name of each change from bar to bar, and its input."""
        usual = (self.width, self.thickness.replace("{}", str(len(self.ranges))), self.carbon, self.target)
        named = {change: name for change, name in zip(CHANGES, usual, strict=True) if name}
        return {f"d_{name}": name for name in self.changes} | named

    def per_stand(self, pattern: str | None) -> list[str]:
        """Each stand's name for a pattern. A pattern that is left out has none."""
        if pattern is None:
            return []
        return [pattern.replace("{}", str(number)) for number in range(1, len(self.ranges) + 1)]

    @property
    def counter(self) -> str:
        """The input with the bar's number, where the line has one."""
        return self.bar_number or "NO"

    @property
    def pause(self) -> str:
        """The input with the pause before the bar, where the line has one."""
        return self.gap or "Lr1"

    def stand_caps(self) -> list[float]:
        """By default the first stand is never trimmed, and the last three less and less."""
        usual = self._for_each_stand(LAST_CAPS_KN, CAP_KN)
        return self.caps or [0, *usual[1:]]

    def stand_reserves(self) -> list[float]:
        return self.reserves or self._for_each_stand(LAST_RESERVES, RESERVE)

    def stand_gap_gains(self) -> list[float]:
        return self.gap_gains or self._for_each_stand(LAST_GAP_GAINS, GAP_GAIN)

    def _for_each_stand(self, last: Sequence[float], others: float) -> list[float]:
        stands = len(self.ranges)
        return [*[others] * stands, *last][-stands:]
