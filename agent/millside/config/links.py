"""The line file's sections for all that listens to the agent: MQTT, its OPC UA server and the web page."""

from ipaddress import ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ValidationInfo, model_validator

from millside.config.fields import AnyCase, File, InputName, Port, Positive, Section, matching

TopicLevel = Annotated[str, matching(r"[^+#/\x00]+", "one topic level, without + # or /")]


def _address(host: str) -> str:
    try:
        return str(ip_address("127.0.0.1" if host.lower() == "localhost" else host))
    except ValueError:
        raise ValueError(f"{host!r} must be an IP address of this machine, such as 127.0.0.1") from None


def _only_on_loopback(unsafe: object, complaint: str) -> AfterValidator:
    def check(value: object, info: ValidationInfo) -> object:
        if value == unsafe and "host" in info.data and not ip_address(info.data["host"]).is_loopback:
            raise ValueError(f"{complaint}, as the host is not a loopback address")
        return value

    return AfterValidator(check)


Security = Annotated[Literal["none", "sign-and-encrypt"] | None, AnyCase]
TlsFile = Annotated[File | None, _only_on_loopback(None, "missing: the page needs TLS")]


class Sparkplug(Section):
    group: TopicLevel
    """The group id."""
    node: TopicLevel | None = None
    """The edge node id. Default: the line's name."""
    primary_host: TopicLevel | None = None
    """A host application's id. The node is online only while that host is."""


class Mqtt(Section):
    url: Annotated[
        str, matching(r"mqtts?://[^\s@/]+/?", "like mqtt://host:1883 or mqtts://host:8883, with no password")
    ]
    """mqtt://host:1883, or mqtts://host:8883 for TLS."""
    topic: Annotated[str, matching(r"[^+#$\x00][^+#\x00]*(?<!/)", "a topic without + # or a closing /")]
    """The start of every topic, such as plant/cgl2."""
    client_id: Annotated[str, matching(r"[^\x00]{1,128}", "a short name")] | None = None
    """The agent's name at the broker. Default: made from `topic`."""
    version: Literal["5", "3.1.1"] | None = None
    """Of the protocol. Default: 5 if the broker has it."""
    retain: bool = True
    """False for an MQTT 3.1.1 broker that refuses retained messages."""
    username: str | None = None
    """Left out, the client is anonymous or shows a certificate."""
    password_file: File | None = None
    """Left out, the password is the systemd credential `mqtt-password`."""
    ca_file: File | None = None
    """The CA that signed the broker's certificate. Default: the system's store."""
    cert_file: File | None = None
    """The client's certificate, PEM."""
    key_file: File | None = None
    """Its private key, with no passphrase."""
    sparkplug: Sparkplug | None = None
    """Switches Sparkplug B on."""


class Listener(Section):
    host: Annotated[str, AfterValidator(_address)] = "127.0.0.1"
    """The IP address to listen on. 0.0.0.0 is every network."""
    port: Port

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        return ip_address(self.host).is_loopback


class OpcUa(Listener):
    port: Port = 4841
    """The port to listen on."""
    security: Annotated[Security, _only_on_loopback("none", "must be sign-and-encrypt")] = None
    """With sign-and-encrypt, only clients accepted by `millside cert` get in. Default: none on loopback."""
    fallback: bool = False
    """Lets users with that right work the fallback. Otherwise the server is read-only."""

    @property
    def encrypted(self) -> bool:
        return self.security == "sign-and-encrypt" or not self.loopback


class Desk(Section):
    unit: str
    """Such as `t a side`."""
    scale: Positive
    """How many of the setpoint's units make one of these: 19.62 for tonnes a side."""


class Web(Listener):
    port: Port = 8080
    """The port to listen on."""
    cert_file: TlsFile = None
    """The TLS certificate, PEM. Needed off loopback."""
    key_file: TlsFile = None
    """The certificate's private key, PEM."""
    login: Annotated[bool | None, _only_on_loopback(False, "must be true")] = None
    """Whether looking needs a login. Default: only off loopback."""
    names: list[Annotated[str, AnyCase, matching(r"[\w.-]+", "a host name, with no port")]] = []
    """DNS names that browsers may use, besides localhost, this machine's name and IP addresses."""
    show: list[InputName] = []
    """The inputs that stand beside a coil's id. Default: its thickness and width."""
    desk: Desk | None = None
    """The unit in which the page shows setpoints. Default: the setpoint's own."""

    @model_validator(mode="after")
    def _key_goes_with_certificate(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self

    @property
    def needs_login(self) -> bool:
        return self.login or not self.loopback

    @property
    def url(self) -> str:
        return f"http{'s' if self.cert_file else ''}://{self.address}/"
