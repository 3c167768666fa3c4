"""The doctor's check of the MQTT broker. It connects just as the agent does."""

from collections.abc import AsyncIterator

from millside.commissioning.diagnosis import Diagnosis
from millside.core.line import Line
from millside.mqtt.connection import BROKER_ERRORS, ConnectionRefused, LastWill, connected
from millside.system.status_socket import read_status


async def broker(line: Line) -> AsyncIterator[Diagnosis]:
    if line.mqtt is None:
        return
    url, probe = line.mqtt.url, LastWill(f"{line.mqtt.topic}/doctor", "", retain=True)
    role = "dr" if read_status(line.state_dir) else ""  # with its own id, it would push a running agent out
    try:
        # An empty message leaves nothing behind, retained or not.
        async with connected(line.mqtt, role, will=probe) as connection:
            receipt = connection.publish(probe.topic, probe.payload)
            await connection.confirm([receipt])
    except BROKER_ERRORS as error:
        yield Diagnosis("fail", f"{url}: {error}", _advice(error))
        return
    version = "5" if connection.reports_denials else "3.1.1"
    yield Diagnosis("ok", f"{url} accepts the connection, with MQTT {version}")
    allow = f"In the broker's access list, let this client publish to {line.mqtt.topic}/#."
    if receipt.denial:
        yield Diagnosis("fail", f"the broker denies {receipt.denial}", allow)
    if not connection.reports_denials:
        yield Diagnosis("warn", "with MQTT 3.1.1, a denied message is lost unnoticed", allow)
    if not connection.retains:
        advice = "Allow retained messages, or expect a new subscriber to wait a minute for the status."
        yield Diagnosis("warn", "the status is not retained", advice)


def _advice(error: Exception) -> str:
    if isinstance(error, ConnectionRefused) and error.reason is None:
        return "Check mqtt.url and the broker's log. If it refuses retained messages, set mqtt.retain: false."
    if isinstance(error, ConnectionRefused) or "password" in str(error):
        return "Check mqtt.username, its password, mqtt.client_id, and the broker's access list."
    if "certificate" in str(error).lower() or "SSL" in str(error):
        return "Check mqtt.ca_file, mqtt.cert_file, and the name in the broker's certificate."
    return "Check mqtt.url, the firewall, and that the broker is running."
