"""Ed25519 signatures. The manifest holds the model's hash, so signing the manifest signs the bundle."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from millside.bundle.keys import read_key
from millside.bundle.manifest import MANIFEST, MAX_MANIFEST_BYTES, SIGNATURE, check_bundle, read_part
from millside.errors import MillsideError
from millside.system.files import write_atomically


def generate_key(private_path: Path) -> Path:
    """Write a new private key that only its owner can read, and beside it the public key, `NAME.pub`."""
    public_path = private_path.with_name(f"{private_path.name}.pub")
    for path in (private_path, public_path):
        if path.exists():
            raise MillsideError(f"{path} exists already, and a key is never overwritten")
    key = Ed25519PrivateKey.generate()
    secret = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    write_atomically(private_path, secret, 0o600)
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    write_atomically(public_path, public)
    return public_path


def sign(bundle_path: Path, private_path: Path) -> None:
    """Sign a sound bundle, in place of any earlier signature."""
    key = read_key(private_path, lambda text: pem.load_pem_private_key(text, None))
    if not isinstance(key, Ed25519PrivateKey):
        raise MillsideError(f"{private_path} is not an unencrypted private Ed25519 key in PEM form")
    text = read_part(bundle_path, MANIFEST, MAX_MANIFEST_BYTES)
    check_bundle(bundle_path, text)
    write_atomically(bundle_path / SIGNATURE, key.sign(text))
