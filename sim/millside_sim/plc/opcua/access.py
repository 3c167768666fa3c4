"""Who may reach the simulated PLC: when encrypted, only the line's own agent."""

from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.user_managers import UserManager

from millside.core.line import Line
from millside.frontend.opcua.guards import GuardedServer
from millside.plc.opcua.pki import Pki, Role
from millside.plc.opcua.settings import opcua_keys
from millside.system.files import read_secret


class PlcPki(Pki):
    """The simulated PLC's own certificate, which is kept so that it has to be trusted only once."""

    def __init__(self, line: Line) -> None:
        own = {"line": f"{line.line}-plc", "state_dir": line.state_dir / "simulated-plc"}
        super().__init__(line.model_copy(update=own))
        self.agent = Pki(line)

    def admits(self, role: Role, der: bytes) -> bool:
        path = self.agent.plc.cert_file or self.agent.certificate_path
        return path.exists() and der == self.agent.shown_to_plc().encoded

    def introduce(self, trust: bool = True) -> bool:
        """Puts the certificate before the agent, and may accept it too. Returns whether it is trusted."""
        trusted = self.agent.admits("plc", self.own().path.read_bytes())
        if trust:
            self.agent.set_trust(self.agent.find(self.own().fingerprint), True)
        return trust or trusted


class _Login(UserManager):
    def __init__(self, username: str, password: str) -> None:
        self.login = username, password

    def get_user(self, *_: Any, **given: Any) -> User | None:
        return User(UserRole.User) if (given["username"], given["password"]) == self.login else None


async def open_server(line: Line) -> Server:
    plc = opcua_keys(line.plc)
    server = GuardedServer(plc.url, PlcPki(line), encrypted=plc.security != "none")
    server.set_server_name(f"Millside's simulated PLC for {line.line}")
    if plc.username:
        server.set_identity_tokens([ua.UserNameIdentityToken])
        server.iserver.set_user_manager(_Login(plc.username, read_secret(plc.password_file, "plc-password")))
    await server.init()
    return server
