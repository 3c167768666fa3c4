"""Reads certificates and keys as plants have them, and checks a certificate against the plant's CA."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from millside.core.faults import Fault
from millside.plc.driver import LinkError

PEM = b"-----BEGIN "


@dataclass(frozen=True)
class Identity:
    """What the agent shows to the PLC."""

    chain: list[x509.Certificate]  # its own certificate first
    key: rsa.RSAPrivateKey
    uri: str


def _unusable(text: str) -> LinkError:
    return LinkError(text, Fault.CERTIFICATE_UNREADABLE)


def read_certificate(encoded: bytes, whose: str) -> x509.Certificate:
    """DER, or the BER that some Siemens PLCs send."""
    try:
        return x509.load_der_x509_certificate(encoded)
    except ValueError:
        from asn1crypto.x509 import Certificate

        try:
            return x509.load_der_x509_certificate(Certificate.load(encoded).dump(force=True))
        except (ValueError, TypeError, KeyError) as error:
            raise _unusable(f"{whose} certificate is damaged, or is not X.509") from error


def read_certificates(path: Path) -> list[x509.Certificate]:
    """All those of a PEM file, or the one of a DER file."""
    try:
        data = path.read_bytes()
        return (
            x509.load_pem_x509_certificates(data) if PEM in data else [read_certificate(data, f"{path}: the")]
        )
    except (OSError, ValueError) as error:
        raise _unusable(f"{path} cannot be read as a certificate: {error}") from error


def read_identity(certificate_path: Path, key_path: Path) -> Identity:
    chain = read_certificates(certificate_path)
    try:
        data = key_path.read_bytes()
        load = serialization.load_pem_private_key if PEM in data else serialization.load_der_private_key
        key = load(data, None)
    except (OSError, ValueError, TypeError) as error:
        raise _unusable(f"{key_path} cannot be read as a key with no passphrase: {error}") from error
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != chain[0].public_key():
        raise _unusable(f"{key_path} is not the RSA key of {certificate_path}")
    uris = _other_names(chain[0], x509.UniformResourceIdentifier)
    if not uris:
        raise _unusable(f"{certificate_path} has no URI among its subject alternative names")
    return Identity(chain, key, uris[0])


def issuer_objection(encoded: bytes, authorities: list[x509.Certificate], host: str) -> str | None:
    """Why the plant's CA does not vouch for this certificate as that of `host`. None if it does."""
    certificate = read_certificate(encoded, "the PLC's")
    if certificate.public_bytes(serialization.Encoding.DER) != encoded:
        return "it is BER, so its issuer cannot be checked"
    if not (issuers := issuers_of(certificate, authorities)):
        return "no CA in plc.ca_file issued it"
    if not _current(certificate) or not any(map(_current, issuers)):
        return "it or its CA has expired, or is not valid yet"
    # Without this, any device with a certificate from the plant could pose as the PLC.
    names = _other_names(certificate, x509.DNSName, x509.IPAddress)
    if host.lower() not in map(str.lower, names):
        return f"it is for {', '.join(names) or 'no host'}, and plc.url names {host}"
    return None


def issuers_of(certificate: x509.Certificate, authorities: list[x509.Certificate]) -> list[x509.Certificate]:
    issuers = []
    for authority in authorities:
        with suppress(ValueError, TypeError, InvalidSignature):
            certificate.verify_directly_issued_by(authority)
            issuers.append(authority)
    return issuers


def longest_lived(authorities: list[x509.Certificate]) -> x509.Certificate:
    return max(authorities, key=lambda authority: authority.not_valid_after_utc)


def _current(certificate: x509.Certificate) -> bool:
    return certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc


def _other_names(certificate: x509.Certificate, *kinds: Any) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, ValueError):
        return []
    return [str(name.value) for name in names if isinstance(name, kinds)]
