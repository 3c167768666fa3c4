"""The line file's sections for all that listens to the agent: MQTT, its OPC UA server and the web page."""

from typing import Annotated

from millside.core.line.fields import File, Port, Section, matching

TopicLevel = Annotated[str, matching(r"[^+#/\x00]+", "one topic level, without + # or /")]


class Sparkplug(Section):
    group: TopicLevel
    node: TopicLevel | None = None
    """The edge node id. Default: the line's name."""


class Mqtt(Section):
    url: Annotated[
        str, matching(r"mqtts?://[^\s@/]+/?", "like mqtt://host:1883 or mqtts://host:8883, with no password")
    ]
    topic: Annotated[str, matching(r"[^+#$\x00][^+#\x00]*(?<!/)", "a topic without + # or a closing /")]
    username: str | None = None
    password_file: File | None = None
    """Left out, the password is the systemd credential `mqtt-password`."""
    ca_file: File | None = None
    """The CA that signed the broker's certificate. Default: the system's store."""
    cert_file: File | None = None
    key_file: File | None = None
    sparkplug: Sparkplug | None = None


class OpcUa(Section):
    host: str = "127.0.0.1"
    port: Port = 4841


class Web(Section):
    host: str = "127.0.0.1"
    port: Port = 8080
    cert_file: File | None = None
    key_file: File | None = None
