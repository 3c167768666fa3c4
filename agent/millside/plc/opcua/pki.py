"""The agent's OPC UA certificate, and the peers' certificates that an engineer has accepted.

A peer is trusted by its exact certificate. `plc` holds servers that the agent may connect to, and
`clients` holds those that may connect to the agent's own server. A PLC is also trusted by its issuer, where
the line file names the plant's CA.
"""

import hashlib
import socket
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.plc.driver import LinkError
from millside.plc.opcua import certificates
from millside.plc.opcua.certificates import Identity, read_certificate, read_certificates, read_identity
from millside.plc.opcua.settings import opcua_keys
from millside.system.files import locked, make_folder, write_atomically

LIFE = timedelta(days=3653)
BACKDATED = timedelta(days=30)  # a PLC whose clock is behind must not find it "not yet valid"
WARNING = timedelta(days=60)
MAX_WAITING = 20
DER = serialization.Encoding.DER

Role = Literal["plc", "clients"]
ROLES: tuple[Role, ...] = ("plc", "clients")
_AT_THE_PEER = "Renew it at the peer, then run `millside cert trust` and `millside cert distrust`."
# role -> whose certificate it is, and how it is renewed
HOLDERS = {
    "own": ("This agent", "Run `millside cert renew`, or replace plc.cert_file if it is that one."),
    "plc": ("PLC", _AT_THE_PEER),
    "clients": ("Client of the agent's server", _AT_THE_PEER),
    "plc-by-ca": ("PLC, by the plant's CA", "Have the CA issue a new one for the PLC."),
    "ca": ("The plant's CA", "Add the CA's new certificate to plc.ca_file, and have it issue the PLC's."),
}


@dataclass(frozen=True)
class Certificate:
    path: Path
    role: str  # one of HOLDERS
    trusted: bool
    x509: x509.Certificate
    encoded: bytes  # as its owner sends it, which may be BER

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()

    @property
    def thumbprint(self) -> str:
        """SHA-1, which is what most PLC tools show."""
        return hashlib.sha1(self.encoded).hexdigest()

    @property
    def expiring(self) -> bool:
        return self.x509.not_valid_after_utc - datetime.now(UTC) < WARNING


class Pki:
    def __init__(self, line: Line) -> None:
        self.folder = line.state_dir / "pki"
        self.name = line.line
        self.plc = opcua_keys(line.plc)
        self.certificate_path = self.folder / "own.der"
        self.key_path = self.folder / "own-key.pem"
        self.vouched_path = self.folder / "plc-by-ca.der"  # kept to watch its date, and no ground for trust

    def own(self) -> Certificate:
        """Made on first use, and then kept."""
        pair = self.certificate_path, self.key_path
        if not all(map(Path.exists, pair)):
            make_folder(self.folder)
            with locked(self.folder):  # the agent's two processes may both get here at the first start
                if not all(map(Path.exists, pair)):
                    self.renew()
        return _read(self.certificate_path, "own", True)

    def application_uri(self) -> str:
        return read_identity(self.own().path, self.key_path).uri

    def shown_to_plc(self) -> Certificate:
        """The one from the plant's CA, if the line file names one."""
        return _read(self.plc.cert_file, "own", True) if self.plc.cert_file else self.own()

    def identity(self) -> Identity:
        return read_identity(self.shown_to_plc().path, self.plc.key_file or self.key_path)

    def check_plc(self, encoded: bytes) -> None:
        """Raises unless the PLC's certificate is trusted, by its issuer or by itself."""
        detail = f"fingerprint {hashlib.sha256(encoded).hexdigest()}"
        if self.plc.ca_file:
            host = urlsplit(self.plc.url).hostname or ""
            objection = certificates.issuer_objection(encoded, read_certificates(self.plc.ca_file), host)
            with suppress(OSError):  # a full disk is no reason to refuse the PLC
                if objection:
                    self.vouched_path.unlink(missing_ok=True)
                else:
                    write_atomically(self.vouched_path, encoded)
            if objection is None:
                return
            detail += f", and {objection}"
        if not self.admits("plc", encoded):
            raise LinkError(f"its certificate is not trusted: it has the {detail}", Fault.PLC_UNTRUSTED)

    def renew(self) -> None:
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        certificate = _self_signed(key, self.name).public_bytes(DER)
        self.certificate_path.unlink(missing_ok=True)  # a power cut must not leave a pair that does not match
        write_atomically(self.key_path, pem, 0o600)
        write_atomically(self.certificate_path, certificate)

    def admits(self, role: Role, der: bytes) -> bool:
        """Whether a peer is trusted. If it is not, its certificate is kept for the engineer to look at."""
        name = f"{hashlib.sha256(der).hexdigest()}.der"
        if (self.folder / role / "trusted" / name).exists():
            return True
        waiting = self.folder / role / "waiting"
        if not (waiting / name).exists():
            read_certificate(der, "the peer's")
            oldest_first = sorted(waiting.glob("*.der"), key=lambda path: path.stat().st_mtime)
            while len(oldest_first) >= MAX_WAITING:
                oldest_first.pop(0).unlink()
            write_atomically(waiting / name, der)
        return False

    def peers(self) -> list[Certificate]:
        return [
            _read(path, role, state == "trusted")
            for role in ROLES
            for state in ("trusted", "waiting")
            for path in sorted((self.folder / role / state).glob("*.der"))
        ]

    def find(self, fingerprint: str) -> Certificate:
        wanted = "".join(fingerprint.lower().replace(":", " ").split())
        matches = [
            c for c in self.peers() if c.fingerprint.startswith(wanted) or c.thumbprint.startswith(wanted)
        ]
        if len(wanted) < 8 or len(matches) != 1:
            raise MillsideError(
                f"{fingerprint!r} must be 8 or more digits that begin one fingerprint in `millside cert`"
            )
        return matches[0]

    def set_trust(self, certificate: Certificate, trusted: bool) -> None:
        if certificate.trusted != trusted:
            folder = self.folder / certificate.role / ("trusted" if trusted else "waiting")
            write_atomically(folder / certificate.path.name, certificate.path.read_bytes())
            certificate.path.unlink()

    def by_authority(self) -> list[Certificate]:
        """The certificate that the plant's CA last vouched for, and the CA's own on which that rests."""
        if not self.plc.ca_file or self.plc.security == "none":
            return []
        authorities = read_certificates(self.plc.ca_file)
        vouched = [_read(self.vouched_path, "plc-by-ca", True)] if self.vouched_path.exists() else []
        issuers = certificates.issuers_of(vouched[0].x509, authorities) if vouched else []
        authority = certificates.longest_lived(issuers or authorities)
        return [*vouched, Certificate(self.plc.ca_file, "ca", True, authority, authority.public_bytes(DER))]

    def in_use(self) -> list[Certificate]:
        paths = [path for path in (self.certificate_path, self.plc.cert_file) if path and path.exists()]
        own = [_read(path, "own", True) for path in paths]
        return [c for c in own + self.peers() + self.by_authority() if c.trusted]


def _read(path: Path, role: str, trusted: bool) -> Certificate:
    first = read_certificates(path)[0]
    encoded = first.public_bytes(DER) if role == "own" else path.read_bytes()
    return Certificate(path, role, trusted, first, encoded)


def _self_signed(key: rsa.RSAPrivateKey, line: str) -> x509.Certificate:
    host, now = socket.gethostname(), datetime.now(UTC)
    name = x509.Name(
        [x509.NameAttribute(NameOID.COMMON_NAME, f"Millside {line}".encode()[:64].decode(errors="ignore"))]
    )
    uri = f"urn:{host}:millside:{line}".encode("ascii", "backslashreplace").decode().replace("\\", "")
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(now - BACKDATED).not_valid_after(now + LIFE)
    # The bits that OPC 10000-6 asks of a self-signed application certificate.
    usage = x509.KeyUsage(True, True, True, True, False, True, False, False, False)
    for extension, critical in (
        (x509.SubjectAlternativeName([x509.UniformResourceIdentifier(uri), x509.DNSName(host)]), False),
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (usage, True),
        (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]), False),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    return builder.sign(key, hashes.SHA256())
