"""Who may reach the simulated PLC: this machine only and, when encrypted, only the line's own agent."""

import ipaddress
from urllib.parse import urlsplit

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.user_managers import UserManager

from millside.core.errors import MillsideError
from millside.core.line import Line
from millside.files import read_secret
from millside.pki import Pki


def plc_pki(line: Line) -> Pki:
    """The simulated PLC's own certificate. It is kept, so it has to be trusted only once."""
    return Pki(
        line.model_copy(update={"line": f"{line.line}-plc", "state_dir": line.state_dir / "simulated"})
    )


def trust_plc(line: Line) -> None:
    """Does what `millside cert trust` would, without waiting for the agent to knock."""
    agent, certificate = Pki(line), plc_pki(line).own()
    agent.admits("plc", certificate.path.read_bytes())
    agent.set_trust(agent.find(certificate.fingerprint), True)


def loopback_address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname or ""
    try:
        if ipaddress.ip_address(host).is_loopback and parts.port:
            return host, parts.port
    except ValueError:
        pass
    raise MillsideError(
        f"plc.url is {url}, and the simulated PLC listens on loopback only: "
        "rehearse with a copy of the line file that says opc.tcp://127.0.0.1:4840"
    )


class _Doorman(UserManager):
    def __init__(self, line: Line) -> None:
        self.agent = None if line.plc.security == "none" else Pki(line).certificate_path
        self.login = line.plc.username and (
            line.plc.username,
            read_secret(line.plc.password_file, "plc-password"),
        )

    def get_user(
        self,
        iserver: object,
        username: str | None = None,
        password: str | None = None,
        certificate: object = None,
    ) -> User | None:
        """`certificate` is the channel's, and None on an open channel."""
        known = self.agent is None or (self.agent.exists() and certificate == self.agent.read_bytes())
        return (
            User(UserRole.User) if known and (not self.login or self.login == (username, password)) else None
        )


async def open_server(line: Line) -> Server:
    address = loopback_address(line.plc.url)
    server = Server(user_manager=_Doorman(line))
    server.socket_address = address
    server.set_endpoint(line.plc.url)
    server.set_server_name(f"Millside's simulated PLC for {line.line}")
    server.set_identity_tokens([ua.UserNameIdentityToken if line.plc.username else ua.AnonymousIdentityToken])
    # Otherwise an open channel could take over a session that an encrypted one has activated.
    server.iserver.lookup_external_session = lambda auth_token: None  # type: ignore[method-assign]
    await server.init()
    if line.plc.security == "none":
        server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    else:
        pki = plc_pki(line)
        await server.set_application_uri(pki.application_uri())
        await server.load_certificate(pki.certificate_path)
        await server.load_private_key(pki.key_path)
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    return server
