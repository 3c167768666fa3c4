"""An OPC UA line's `plc` section, and its node ids. It needs no OPC UA library."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import model_validator

from millside.config.fields import AnyCase, File, matching
from millside.config.plc import HOST, Plc

URLS = "like opc.tcp://host:4840, s7://host or modbus://host, with no password"
NODE_ID = re.compile(r"(ns=\d+;|nsu=[^;]+;)?(i=(\d|\{\})+|[sxb]=.+|g=[0-9a-fA-F-]{36})(;member=.+)?")


class OpcUaPlc(Plc):
    scheme = "opc.tcp"
    first_aid = "Check plc.url, the cable and the firewall, and that the PLC's OPC UA server is switched on."

    url: Annotated[str, matching(rf"opc\.tcp://{HOST}(/\S*)?", URLS)]
    """Such as opc.tcp://host:4840, or one for S7 or Modbus. Left out, the port is 4840."""
    security: Annotated[Literal["sign-and-encrypt", "none"], AnyCase] = "sign-and-encrypt"
    """With sign-and-encrypt, the PLC must have been accepted with `millside cert trust`, or by `ca_file`."""
    ca_file: File | None = None
    """The plant's CA. It vouches for a PLC whose certificate it issued for the host in `url`."""
    cert_file: File | None = None
    """A certificate for the agent from the plant's CA, in place of the one that the agent makes."""
    key_file: File | None = None
    """Its private RSA key, with no passphrase."""
    username: str | None = None
    """Left out, the session is anonymous."""
    password_file: File | None = None
    """Left out, the password is the systemd credential `plc-password`."""
    password_in_clear: bool = False
    """With `security: none`, sends the password unencrypted to a PLC that takes it in no other way."""
    namespace: str | None = None
    """The namespace URI for node ids that name none."""

    @classmethod
    def check_node(cls, section: Mapping[str, Any], node: str) -> None:
        if not NODE_ID.fullmatch(node):
            examples = "s=Speed, i=1001, ns=3;s=Speed or nsu=urn:plant:plc;s=Speed"
            raise ValueError(f"{node!r} must be a node id such as {examples}")
        if not node.startswith("ns") and not section.get("namespace"):
            raise ValueError(f"{node!r} names no namespace, so set plc.namespace")

    def in_full(self, node: str) -> str:
        namespace, identifier = split_node(node, self.namespace)
        return f"{'ns' if isinstance(namespace, int) else 'nsu'}={namespace};{identifier}"

    def name_in(self, node: str) -> str | None:
        _, identifier = split_node(node, None)
        return identifier[2:] if identifier.startswith("s=") else None

    @model_validator(mode="after")
    def _certificate_has_key(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        return self


OWN_KEYS = [key for key in OpcUaPlc.model_fields if key not in Plc.model_fields]


def opcua_keys(plc: Plc) -> OpcUaPlc:
    """On a line of another protocol, the link has no security, and these keys say just that."""
    return plc if isinstance(plc, OpcUaPlc) else OpcUaPlc.model_construct(url=plc.url, security="none")


def split_node(node: str, default_namespace: str | None = None) -> tuple[str | int, str]:
    """A node id's namespace and identifier."""
    prefix, _, identifier = node.partition(";")
    form, _, namespace = prefix.partition("=")
    if form not in ("ns", "nsu"):
        return default_namespace or 0, node
    return int(namespace) if form == "ns" else namespace, identifier
