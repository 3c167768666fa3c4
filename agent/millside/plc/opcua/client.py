"""asyncua's client, mended for what real PLCs do. It reaches into the internals of a pinned version."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from asyncua import Client, ua
from asyncua.crypto import security_policies as policies
from asyncua.ua.ua_binary import Primitives

from millside.core.faults import Fault
from millside.plc.driver import CALL_S, LinkError
from millside.plc.opcua.certificates import read_certificate
from millside.plc.opcua.settings import OpcUaPlc

DEFAULT_PORT = 4840
SLOWEST_RSA_S = 45.0  # a small PLC may take 30 s to open or renew a secure channel
FAULTS = {  # by how the status code's name begins
    ("BadSecurityChecks", "BadCertificate", "BadApplicationSignature"): Fault.PLC_REFUSES_AGENT,
    ("BadInvalidTimestamp",): Fault.PLC_REFUSES_AGENT,
    ("BadSecurityPolicy", "BadSecurityMode"): Fault.PLC_SECURITY,
    ("BadIdentity", "BadUserAccessDenied", "BadUserSignature"): Fault.PLC_LOGIN,
    ("BadTooManySessions", "BadMaxConnections", "BadTcpServerTooBusy"): Fault.PLC_FULL,
    ("BadTimeout", "BadServerTooBusy"): Fault.PLC_SLOW,
}


@contextmanager
def as_link_errors() -> Iterator[None]:
    """asyncua's errors, each with the fault that names its cause."""
    try:
        yield
    except ua.UaStatusCodeError as error:
        name = ua.StatusCode(error.code).name
        faults = (fault for starts, fault in FAULTS.items() if name.startswith(starts))
        raise LinkError(name, next(faults, Fault.PLC_DOWN)) from error
    except ua.UaError as error:
        raise LinkError(str(error) or repr(error)) from error


class PlcClient(Client):
    def __init__(self, plc: OpcUaPlc, patience_s: float) -> None:
        """`patience_s` is for each step of connecting after Hello."""
        super().__init__(plc.url, timeout=CALL_S)
        self.name = self.description = "Millside"
        self.application_uri = self.product_uri = "urn:millside"
        self.plc = plc
        self.patience_s = patience_s
        self.greeted = False  # the PLC has answered Hello, so the cable is good

    @property
    def has_channel(self) -> bool:
        protocol = self.uaclient.protocol
        return protocol is not None and not protocol.is_closed and protocol._connection.is_open()

    def secure_with(self, policy: Any) -> None:
        self.security_policy = policy
        self.uaclient.set_security(policy)

    def wait_at_most(self, seconds: float) -> None:
        if self.uaclient.protocol:
            self.uaclient.protocol.timeout = seconds

    async def connect_socket(self) -> None:
        url = self.server_url
        await self.uaclient.connect_socket(url.hostname or "", url.port or DEFAULT_PORT)

    async def send_hello(self) -> None:
        await super().send_hello()
        self.greeted = True
        self.wait_at_most(self.patience_s)

    async def open_secure_channel(self, renew: bool = False) -> None:
        protocol = self.uaclient.protocol
        if not renew or protocol is None:
            await self._open_channel(renew)
            return
        # The old token must be good until the PLC takes up the new one. asyncua would judge its age by
        # comparing the PLC's clock with ours.
        protocol._connection.security_token.CreatedAt = datetime.now(UTC) + timedelta(seconds=SLOWEST_RSA_S)
        usual_s = protocol.timeout
        self.wait_at_most(SLOWEST_RSA_S)  # a PLC may answer no call while it renews
        try:
            await self._open_channel(renew)
        except (OSError, ua.UaError):
            self.disconnect_socket()  # the next call reports it
        finally:
            self.wait_at_most(usual_s)

    async def _open_channel(self, renew: bool) -> None:
        try:
            await super().open_secure_channel(renew)
        except AssertionError:  # asyncua's way to say that the answer was a fault, and no channel
            raise ConnectionAbortedError("the PLC refused the secure channel") from None

    def server_policy(self, token_type: ua.UserTokenType) -> ua.UserTokenPolicy:
        """A password travels encrypted, by the channel or by itself, unless the line file says otherwise."""
        secure = self.security_policy.Mode == ua.MessageSecurityMode.SignAndEncrypt
        if secure or token_type != ua.UserTokenType.UserName:
            return super().server_policy(token_type)
        for policy in self._policy_ids:
            encrypts = policy.SecurityPolicyUri not in (None, "", policies.SecurityPolicyNone.URI)
            if policy.TokenType == token_type and encrypts and self.security_policy.peer_certificate:
                return policy
        if not self.plc.password_in_clear:
            raise LinkError(
                "the password would travel in clear, which only `plc.password_in_clear: true` allows",
                Fault.PLC_SECURITY,
            )
        return dataclasses.replace(super().server_policy(token_type), SecurityPolicyUri=None)

    def _encrypt_password(self, password: str, policy_uri: str) -> tuple[bytes, str]:
        """As asyncua does it, but with a certificate that may be BER."""
        key = read_certificate(self.security_policy.peer_certificate or b"", "the PLC's").public_key()
        secret = Primitives.Bytes.pack(password.encode() + (self._server_nonce or b""))
        encrypted: tuple[bytes, str] = policies.encrypt_asymmetric(key, secret, policy_uri)
        return encrypted
