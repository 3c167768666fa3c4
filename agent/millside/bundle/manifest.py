"""A bundle's manifest, and the checks that come before any of its code is loaded."""

import hashlib
import json
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from millside.core.model_card import Card
from millside.errors import MillsideError

FORMAT = 1
MANIFEST = "manifest.json"
SIGNATURE = "manifest.sig"
SIGNATURE_BYTES = 64
MODEL_FILES = {"trees": "model.so", "onnx": "model.onnx"}
MAX_MANIFEST_BYTES = 16 << 20
MAX_MODEL_BYTES = 2 << 30
ANY_PLATFORM = "any"


class Golden(BaseModel, frozen=True, allow_inf_nan=False):
    """A row, with null for a missing value, and the answer that the model must give on every machine."""

    row: tuple[float | None, ...]
    expected: float
    tolerance: float


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT
    engine: Literal["trees", "onnx"]
    platform: str
    card: Card
    parity: dict[str, float] = {}  # what the compiler's parity gate measured
    files: dict[str, str]  # name -> SHA-256
    golden: tuple[Golden, ...] = Field(min_length=1)
    id: str = Field(default="", exclude=True)  # the start of the manifest file's own hash

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if list(self.files) != [self.model_file]:
            raise ValueError(f"files must list {self.model_file} and nothing else")
        if any(len(vector.row) != len(self.card.inputs) for vector in self.golden):
            raise ValueError("a golden vector does not fit the inputs")
        return self

    @property
    def model_file(self) -> str:
        return MODEL_FILES[self.engine]

    def check_platform(self, wanted: str | None = None) -> None:
        """Refuse a bundle that was built for another platform than `wanted` (default: this machine's)."""
        wanted = wanted or this_platform()
        if self.platform not in (ANY_PLATFORM, wanted):
            raise MillsideError(
                f"the bundle is for {self.platform}, not {wanted}: compile it with --target {wanted}"
            )


def this_platform() -> str:
    return f"{platform.machine()}-{sys.platform}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_manifest(path: str | Path, trusted_keys: Sequence[Path] = ()) -> Manifest:
    """The manifest of a bundle whose signature and hash are good. It may be for any platform."""
    return read_bundle(Path(path), trusted_keys)[0]


def read_bundle(path: Path, trusted_keys: Sequence[Path] = ()) -> tuple[Manifest, bytes]:
    """Also the model's bytes. Each file is read once, so what is loaded later is what was checked here."""
    text = read_part(path, MANIFEST, MAX_MANIFEST_BYTES)
    if trusted_keys:
        _check_signature(path, text, trusted_keys)
    return check_bundle(path, text)


def check_bundle(path: Path, text: bytes) -> tuple[Manifest, bytes]:
    """The manifest with this text, and the model's bytes if they match it."""
    manifest = _parse(path, text)
    model = read_part(path, manifest.model_file, MAX_MODEL_BYTES)
    if digest(model) != manifest.files[manifest.model_file]:
        raise MillsideError(
            f"{path / manifest.model_file} does not match its hash: it is damaged, changed or half copied"
        )
    return manifest, model


def _check_signature(path: Path, text: bytes, trusted_keys: Sequence[Path]) -> None:
    from millside.bundle.keys import is_trusted, public_key

    keys = [public_key(key) for key in trusted_keys]
    if not (path / SIGNATURE).exists():
        raise MillsideError(f"{path} is not signed, and only signed bundles are trusted here")
    if not is_trusted(read_part(path, SIGNATURE, SIGNATURE_BYTES), text, keys):
        raise MillsideError(f"{path} is not signed by a trusted key, or has changed since it was signed")


def read_part(bundle: Path, name: str, limit: int) -> bytes:
    file = bundle / name
    try:
        if not bundle.is_dir():
            raise MillsideError(f"there is no bundle folder at {bundle}; `millside compile` makes one")
        if not file.is_file():
            raise MillsideError(f"{bundle} is not a whole bundle: it has no {name}")
        if file.stat().st_size > limit:
            raise MillsideError(f"{file} is larger than the limit of {limit:,} bytes")
        return file.read_bytes()
    except OSError as error:
        raise MillsideError(f"cannot read {file}: {error.strerror}") from error


def _parse(bundle: Path, text: bytes) -> Manifest:
    try:
        fields = json.loads(text)
        # The version comes first, as a later format may differ in everything else.
        if fields["format"] != FORMAT:
            raise MillsideError(
                f"{bundle} has bundle format {fields['format']}, and this Millside reads format {FORMAT}: "
                "upgrade Millside, or compile the model with this version"
            )
        return Manifest.model_validate(fields | {"id": digest(text)[:16]})
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'manifest'}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = f"it is not JSON ({error})"
    except (KeyError, TypeError):
        cause = "it states no format"
    raise MillsideError(f"{bundle / MANIFEST} is damaged: {cause}")
