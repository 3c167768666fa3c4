"""Every hyperparameter of a network."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from millside.errors import MillsideError

MAX_WEIGHTS = 200_000_000


class NetSettings(BaseModel):
    """The defaults are those of the compact ViTNR."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: PositiveInt | None = None  # None: as many as the table's length calls for
    patience: PositiveInt = 30  # epochs without a better validation score before stopping
    batch_size: PositiveInt = 128
    optimiser: Literal["adam", "adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    schedule: Literal["constant", "anneal"] = "anneal"
    weight_decay: float = Field(0.05, ge=0)  # AdamW only
    l2: float = Field(0.0, ge=0)  # Adam and SGD only
    momentum: float = Field(0.9, ge=0, lt=1)  # SGD only
    scaling: Literal["min-max", "standard"] = "standard"
    linear_path: bool = True  # the network learns only what a linear fit leaves
    body_share: float = Field(1.0, ge=0, le=1)  # of that part; validation rows choose it, if there are any
    input_noise: float = Field(0.1, ge=0)  # keeps slowly drifting inputs from serving as a date stamp

    image_size: int = Field(16, ge=2, le=128)
    patch_size: PositiveInt = 4
    blocks: int = Field(2, ge=1, le=48)
    width: int = Field(64, ge=1, le=2048)
    heads: PositiveInt = 4
    mlp_size: int = Field(64, ge=1, le=8192)
    mlp_dropout: float = Field(0.0, ge=0, lt=1)
    attention_dropout: float = Field(0.0, ge=0, lt=1)


def settings_for(name: str, params: dict[str, Any]) -> NetSettings:
    try:
        settings = NetSettings(**params)
    except ValidationError as error:
        problems = "; ".join(": ".join((*map(str, found["loc"]), found["msg"])) for found in error.errors())
        known = ", ".join(NetSettings.model_fields)
        raise MillsideError(f"Bad setting for {name}. {problems}. The settings are {known}.") from None
    if settings.image_size % settings.patch_size:
        raise MillsideError(f"Bad setting for {name}: image_size must be a multiple of patch_size.")
    if name == "vitnr" and settings.width % settings.heads:
        raise MillsideError("Bad setting for vitnr: width must be a multiple of heads.")
    tokens = (settings.image_size // settings.patch_size) ** 2
    per_block = settings.width * (4 * settings.width + 2 * settings.mlp_size)
    if (weights := settings.blocks * per_block + tokens * settings.width * settings.mlp_size) > MAX_WEIGHTS:
        raise MillsideError(
            f"These settings make about {weights:,} weights, and the limit is {MAX_WEIGHTS:,}."
        )
    return settings
