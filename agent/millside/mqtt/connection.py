"""One connection to the MQTT broker.

It is never reconnected: paho would send what it had queued, as if it were fresh. Nor does it run callbacks
of ours on paho's thread, where an exception ends the thread and leaves the client looking connected.
"""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion

from millside.config.links import Mqtt
from millside.errors import MillsideError
from millside.system.files import read_secret

TIMEOUT_S = 3.0
KEEP_ALIVE_S = 5
BROKER_ERRORS = (MillsideError, OSError, ValueError)


def make_client(settings: Mqtt, client_id: str) -> Client:
    client = Client(CallbackAPIVersion.VERSION2, client_id, clean_session=True, reconnect_on_failure=False)
    client.connect_timeout = TIMEOUT_S
    if settings.username:
        client.username_pw_set(settings.username, read_secret(settings.password_file, "mqtt-password"))
    if settings.url.startswith("mqtts"):
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        client.tls_set_context(context)
    return client


@asynccontextmanager
async def connected(client: Client, settings: Mqtt) -> AsyncIterator[Client]:
    """Unless the caller disconnects, the connection is cut at the end, and the broker sends the last will."""
    url, verdicts = urlsplit(settings.url), []
    client.on_connect = lambda _client, _data, _flags, verdict, _properties: verdicts.append(verdict)
    port = url.port or (8883 if url.scheme == "mqtts" else 1883)
    await asyncio.to_thread(client.connect, url.hostname or "", port, KEEP_ALIVE_S)
    peer = client.socket()
    assert isinstance(peer, socket.socket)
    try:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.loop_start()
        await until(lambda: bool(verdicts), "the broker does not answer, or closed the connection")
        if verdicts[0].is_failure:
            raise MillsideError(f"the broker refused the connection: {verdicts[0]}")
        yield client
    finally:
        with suppress(OSError):
            socket.socket.shutdown(peer, socket.SHUT_RDWR)
        await asyncio.to_thread(client.loop_stop)
        peer.close()


def confirmed(receipt: MQTTMessageInfo) -> bool:
    return not receipt.rc and receipt.is_published()


async def until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise MillsideError(complaint)
        await asyncio.sleep(0.005)
