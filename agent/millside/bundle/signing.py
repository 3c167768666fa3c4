"""Ed25519 signatures. The manifest holds the model's hash, so signing the manifest signs the bundle."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from millside.bundle.manifest import (
    MANIFEST,
    MAX_MANIFEST_BYTES,
    SIGNATURE,
    digest,
    read_manifest,
    read_part,
)
from millside.core.errors import MillsideError

SIGNATURE_BYTES = 64
Key = TypeVar("Key", Ed25519PrivateKey, Ed25519PublicKey)


def generate_key(private_path: Path) -> Path:
    """Write a new private key that only its owner can read, and beside it the public key, `NAME.pub`."""
    public_path = private_path.with_name(f"{private_path.name}.pub")
    for path in (private_path, public_path):
        if path.exists():
            raise MillsideError(f"{path} exists already, and a key is never overwritten")
    key = Ed25519PrivateKey.generate()
    private_path.parent.mkdir(parents=True, exist_ok=True)
    with os.fdopen(os.open(private_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    public_path.write_bytes(
        key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    )
    return public_path


def sign(bundle_path: Path, private_path: Path) -> None:
    """Sign a sound bundle, in place of any earlier signature."""
    key = _read_key(private_path, lambda text: pem.load_pem_private_key(text, None), Ed25519PrivateKey)
    text = read_part(bundle_path, MANIFEST, MAX_MANIFEST_BYTES)
    if not digest(text).startswith(read_manifest(bundle_path).id):
        raise MillsideError(f"{bundle_path} changed while it was being signed")
    draft = bundle_path / f"{SIGNATURE}.new"
    draft.write_bytes(key.sign(text))
    draft.replace(bundle_path / SIGNATURE)


def verify(bundle_path: Path, manifest_text: bytes, trusted_keys: Sequence[Path]) -> None:
    keys = [_read_key(Path(path), pem.load_pem_public_key, Ed25519PublicKey) for path in trusted_keys]
    if not (bundle_path / SIGNATURE).exists():
        raise MillsideError(f"{bundle_path} is not signed, and only signed bundles are trusted here")
    signature = read_part(bundle_path, SIGNATURE, SIGNATURE_BYTES)
    for key in keys:
        with suppress(InvalidSignature):
            return key.verify(signature, manifest_text)
    raise MillsideError(f"{bundle_path} is not signed by a trusted key, or has changed since it was signed")


def _read_key(path: Path, load: Callable[[bytes], object], kind: type[Key]) -> Key:
    try:
        key = load(path.read_bytes())
    except OSError as error:
        raise MillsideError(f"cannot read the key {path}: {error.strerror}") from error
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, kind):
        which = "a public" if kind is Ed25519PublicKey else "an unencrypted private"
        raise MillsideError(f"{path} is not {which} Ed25519 key in PEM form")
    return key
