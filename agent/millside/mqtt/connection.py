"""One connection to the MQTT broker: MQTT 5, which tells of a denied message, or else 3.1.1.

It is never reconnected, because paho would send what it had queued as if it were fresh. None of our code runs
on paho's thread, where an exception ends the thread and leaves the client looking connected.
"""

import asyncio
import socket
import ssl
import time
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from millside.config.links import Mqtt
from millside.errors import MillsideError
from millside.system.files import read_secret

TIMEOUT_S = 3.0
KEEP_ALIVE_S = 5
MAX_IN_FLIGHT = 10  # some brokers hang up on more
MAX_UNREAD = 10_000  # that a broker with MQTT 5 may send ahead of our acknowledgements
SESSION_LIFE_S = 7 * 86400
BROKER_ERRORS = (MillsideError, OSError, ValueError)
VERSIONS = {"5": MQTTProtocolVersion.MQTTv5, "3.1.1": MQTTProtocolVersion.MQTTv311}

_have_version_5: set[str] = set()  # the brokers that have shown it, by URL

Handler = Callable[[MQTTMessage], None]


class ConnectionRefused(MillsideError):
    def __init__(self, reason: ReasonCode | None) -> None:
        silent = "the broker does not answer, or closed the connection"
        super().__init__(silent if reason is None else f"the broker refused the connection: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class LastWill:
    topic: str
    payload: bytes | str
    retain: bool = False


@dataclass
class Receipt:
    """The broker's reply to one message or subscription."""

    topic: str
    sent: float = field(default_factory=time.monotonic)
    reply: ReasonCode | None = None

    @property
    def denial(self) -> str | None:
        return f"{self.topic}: {self.reply}" if self.reply and self.reply.is_failure else None


class BrokerConnection:
    def __init__(self, client: Client, *, retains: bool) -> None:
        self.client = client
        self.retains = retains  # whether the broker keeps retained messages
        self.resumed = False  # whether it still had our session
        self._greeting: ReasonCode | None = None
        self._ending: str | None = None
        self._waiting: dict[int, Receipt] = {}
        self._soon = soon = asyncio.get_running_loop().call_soon_threadsafe
        client.on_connect = lambda _c, _d, flags, reply, offer: soon(self._greeted, flags[0], reply, offer)  # type: ignore[assignment]
        client.on_disconnect = lambda _c, _d, flags, reply, _p: soon(self._ended, flags[0], reply)  # type: ignore[assignment]
        client.on_publish = lambda _c, _d, number, reply, _p: soon(self._replied, number, reply)  # type: ignore[assignment]
        client.on_subscribe = lambda _c, _d, number, replies, _p: soon(self._replied, number, replies[0])  # type: ignore[assignment]
        client.on_unsubscribe = lambda _c, _d, number, *_: soon(self._replied, number, _DONE)  # type: ignore[assignment]

    @property
    def reports_denials(self) -> bool:
        return self.client.protocol == MQTTProtocolVersion.MQTTv5

    def check(self) -> None:
        """Raises once the connection has ended."""
        if self._ending:
            raise MillsideError(self._ending)

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> Receipt:
        """With QoS 1."""
        return self._expect(self.client.publish(topic, payload, 1, retain and self.retains).mid, topic)

    async def confirm(self, receipts: Iterable[Receipt]) -> None:
        """Waits for the broker's reply to each. A reply may be a denial."""
        for receipt in list(receipts):
            while receipt.reply is None:
                self.check()
                if time.monotonic() - receipt.sent > TIMEOUT_S:
                    raise MillsideError("the broker has stopped confirming messages")
                await asyncio.sleep(0.001)

    async def round_trip(self) -> None:
        """A broker answers in order, so its reply to this shows that it has all the QoS 0 messages so far."""
        await self.confirm([self._expect(self.client.unsubscribe("millside/unused")[1], "")])

    def _expect(self, number: int | None, topic: str) -> Receipt:
        self._waiting[number or 0] = receipt = Receipt(topic)
        return receipt

    def _replied(self, number: int, reply: ReasonCode) -> None:
        if receipt := self._waiting.pop(number, None):
            receipt.reply = reply

    def _greeted(self, resumed: bool, reply: ReasonCode, offer: Properties) -> None:
        self._greeting, self.resumed = reply, resumed
        self.retains = self.retains and bool(getattr(offer, "RetainAvailable", True))

    def _ended(self, by_broker: bool, reply: ReasonCode) -> None:
        self._ending = self._ending or (f"the broker hung up: {reply}" if by_broker else "the link was lost")

    def _listen(self, topic: str, handler: Handler) -> None:
        self.client.message_callback_add(topic, lambda _c, _d, message: self._soon(handler, message))  # type: ignore[arg-type]

    async def _subscribe(self, topics: Iterable[str]) -> None:
        receipts = [self._expect(self.client.subscribe(topic, qos=1)[1], topic) for topic in topics]
        await self.confirm(receipts)
        for receipt in receipts:
            if receipt.denial:
                raise MillsideError(f"the broker denies the subscription to {receipt.denial}")

    @asynccontextmanager
    async def _opened(self, url: str, *, keep_session: bool) -> AsyncIterator[None]:
        """Ends by cutting the link, so the broker publishes the last will unless we disconnected first."""
        parts, client = urlsplit(url), self.client
        address = parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)
        if self.reports_denials:
            wishes = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            wishes.SessionExpiryInterval = SESSION_LIFE_S if keep_session else 0
            wishes.ReceiveMaximum = MAX_UNREAD
            client.connect_async(*address, KEEP_ALIVE_S, clean_start=not keep_session, properties=wishes)
        else:
            client.connect_async(*address, KEEP_ALIVE_S)
        await asyncio.to_thread(client.reconnect)
        peer, deadline = client.socket(), time.monotonic() + TIMEOUT_S
        assert isinstance(peer, socket.socket)
        try:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client.loop_start()
            while self._greeting is None and not self._ending and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            if self._greeting is None or self._greeting.is_failure:
                raise ConnectionRefused(self._greeting)
            yield
        finally:
            with suppress(OSError):
                socket.socket.shutdown(peer, socket.SHUT_RDWR)
            await asyncio.to_thread(client.loop_stop)
            peer.close()

    async def _take_leave(self, will: LastWill | None) -> None:
        """A broker drops the will of a client that disconnects, so the client publishes it first."""
        with suppress(*BROKER_ERRORS):
            if will:
                await self.confirm([self.publish(will.topic, will.payload, retain=will.retain)])
            self.client.disconnect()
            await self.confirm([Receipt("")])  # no reply comes: this ends when the link does


_DONE = ReasonCode(PacketTypes.UNSUBACK)


@asynccontextmanager
async def connected(
    settings: Mqtt,
    role: str = "",
    *,
    will: LastWill | None = None,
    subscriptions: Mapping[str, Handler] = {},
    keep_session: bool = False,
) -> AsyncIterator[BrokerConnection]:
    """Raises one of BROKER_ERRORS. Each `role` has a client id of its own, as each must be unique.

    Handlers run on the event loop. With `keep_session`, the broker holds messages while we are away, and
    until we acknowledge them.
    """
    version, retains = VERSIONS[settings.version or "5"], settings.retain
    async with AsyncExitStack() as stack:
        while True:
            client = _make_client(settings, role, version, keep_session=keep_session)
            connection = BrokerConnection(client, retains=retains)
            if will:
                client.will_set(will.topic, will.payload, qos=1, retain=will.retain and retains)
            for topic, handler in subscriptions.items():
                connection._listen(topic, handler)
            try:
                await stack.enter_async_context(connection._opened(settings.url, keep_session=keep_session))
                break
            except ConnectionRefused as refusal:
                # An older broker may also hang up, or keep silent. So may any that is restarting.
                silent = refusal.reason is None and settings.url not in _have_version_5
                too_new = silent or refusal.reason == "Unsupported protocol version"
                if too_new and connection.reports_denials and not settings.version:
                    version = VERSIONS["3.1.1"]
                elif retains and refusal.reason == "Retain not supported":
                    retains = False
                else:
                    raise
        if connection.reports_denials:
            _have_version_5.add(settings.url)
        await connection._subscribe(subscriptions)
        try:
            yield connection
        except asyncio.CancelledError:
            await connection._take_leave(will)
            raise
        await connection._take_leave(will)


def _make_client(settings: Mqtt, role: str, version: MQTTProtocolVersion, *, keep_session: bool) -> Client:
    name = settings.client_id or f"millside-{zlib.crc32(settings.topic.encode()):08x}"
    client = Client(
        CallbackAPIVersion.VERSION2,
        f"{name}-{role}" if role else name,
        clean_session=None if version == MQTTProtocolVersion.MQTTv5 else not keep_session,
        protocol=version,
        reconnect_on_failure=False,
        manual_ack=keep_session,
    )
    client.connect_timeout, client.max_inflight_messages = TIMEOUT_S, MAX_IN_FLIGHT
    if settings.username:
        client.username_pw_set(settings.username, read_secret(settings.password_file, "mqtt-password"))
    if settings.url.startswith("mqtts"):
        context = ssl.create_default_context(cafile=settings.ca_file)
        # From Python 3.13 on, this flag refuses a CA that names no key usage, as `openssl req` makes them.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
        client.tls_set_context(context)
    return client
