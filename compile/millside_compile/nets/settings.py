"""Every hyperparameter, and the presets."""

from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from millside.errors import MillsideError

MAX_WEIGHTS = 200_000_000


class Settings(BaseModel):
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
    input_noise: float = Field(0.1, ge=0)  # keeps slowly drifting inputs from serving as a date stamp

    image_size: int = Field(16, ge=2, le=128)
    patch_size: PositiveInt = 4
    blocks: int = Field(2, ge=1, le=48)
    width: int = Field(64, ge=1, le=2048)
    heads: PositiveInt = 4
    mlp_size: int = Field(64, ge=1, le=8192)
    mlp_dropout: float = Field(0.0, ge=0, lt=1)
    attention_dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _whole_parts(self) -> Self:
        if self.image_size % self.patch_size:
            raise ValueError("image_size must be a multiple of patch_size")
        return self


_PAPER = {
    "epochs": 3000,
    "patience": 100,
    "optimiser": "adam",
    "schedule": "constant",
    "scaling": "min-max",
    "linear_path": False,
    "input_noise": 0.0,
}
_CONVOLUTIONS = {"image_size": 8, "width": 16, "blocks": 2}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "vitnr": {
        "compact": {"image_size": 16, "patch_size": 4, "blocks": 2, "width": 64, "heads": 4, "mlp_size": 64},
        "paper": _PAPER
        | {"image_size": 32, "patch_size": 4, "blocks": 12, "width": 192, "heads": 4, "mlp_size": 128}
        | {"batch_size": 1024, "learning_rate": 2e-5, "mlp_dropout": 0.01, "attention_dropout": 0.01}
        | {"weight_decay": 0.01, "momentum": 0.9},
    },
    "dnn": {
        "compact": {"blocks": 5, "width": 50},
        # The paper's L2 term of 0.1 is taken per batch of 200, as scikit-learn's network does.
        "paper": _PAPER
        | {"blocks": 5, "width": 50, "learning_rate": 1e-4, "batch_size": 200, "l2": 0.1 / 200},
    },
    "cnn": {"compact": _CONVOLUTIONS, "paper": _PAPER | _CONVOLUTIONS | {"learning_rate": 5e-4}},
    "multiscale-cnn": {"compact": _CONVOLUTIONS, "paper": _PAPER | _CONVOLUTIONS | {"learning_rate": 5e-4}},
    "cnpmp": {
        "compact": _CONVOLUTIONS,
        "paper": _PAPER | _CONVOLUTIONS | {"optimiser": "adamw", "weight_decay": 0.01, "learning_rate": 1e-4},
    },
}


def settings_for(name: str, params: dict[str, Any]) -> Settings:
    """The compact preset, overridden by `params`."""
    if name not in PRESETS:
        raise MillsideError(f"There is no network {name!r}. Choose from {', '.join(PRESETS)}.")
    try:
        settings = Settings(**PRESETS[name]["compact"] | params)
    except ValidationError as error:
        problems = "; ".join(": ".join((*map(str, found["loc"]), found["msg"])) for found in error.errors())
        known = ", ".join(Settings.model_fields)
        raise MillsideError(f"Bad setting for {name}. {problems}. The settings are {known}.") from None
    if name == "vitnr" and settings.width % settings.heads:
        raise MillsideError("Bad setting for vitnr: width must be a multiple of heads.")
    tokens = (settings.image_size // settings.patch_size) ** 2
    per_block = settings.width * (4 * settings.width + 2 * settings.mlp_size)
    if (weights := settings.blocks * per_block + tokens * settings.width * settings.mlp_size) > MAX_WEIGHTS:
        raise MillsideError(
            f"These settings make about {weights:,} weights, and the limit is {MAX_WEIGHTS:,}."
        )
    return settings
