"""Reads Ed25519 keys, and checks a signature against those that a line trusts."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from millside.errors import MillsideError


def is_trusted(signature: bytes, text: bytes, keys: Sequence[Ed25519PublicKey]) -> bool:
    for key in keys:
        with suppress(InvalidSignature):
            key.verify(signature, text)
            return True
    return False


def read_key(path: Path, load: Callable[[bytes], object]) -> object:
    try:
        return load(Path(path).read_bytes())
    except OSError as error:
        raise MillsideError(f"cannot read the key {path}: {error.strerror}") from error
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None


def public_key(path: Path) -> Ed25519PublicKey:
    if not isinstance(key := read_key(path, pem.load_pem_public_key), Ed25519PublicKey):
        raise MillsideError(f"{path} is not a public Ed25519 key in PEM form")
    return key
