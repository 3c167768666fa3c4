"""The demo's embedded MQTT broker, and a subscriber that shows what really came through it."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from amqtt.broker import Broker
from paho.mqtt.client import Client, MQTTMessage

from millside.config.links import Mqtt
from millside.mqtt.connection import connected, make_client, until

Heard = dict[tuple[str, str], dict[str, Any]]  # each answer, by line and coil id


@asynccontextmanager
async def serve_broker(port: int) -> AsyncIterator[Heard]:
    heard: Heard = {}
    granted: list[object] = []

    def note(_client: Client, _data: object, message: MQTTMessage) -> None:
        answer = json.loads(message.payload)
        heard[answer["line"], answer["coil_id"]] = answer

    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": listeners, "plugins": plugins})
    await broker.start()
    try:
        settings = Mqtt(url=f"mqtt://127.0.0.1:{port}", topic="plant")
        client = make_client(settings, "millside-demo")
        client.suppress_exceptions = True  # anyone on this machine may publish anything
        client.on_message, client.on_subscribe = note, lambda *reply: granted.append(reply)
        async with connected(client, settings):
            # An answer that the broker was too slow to confirm comes as history.
            client.subscribe([("plant/+/setpoint", 1), ("plant/+/history", 1)])
            await until(lambda: bool(granted), "the demo's broker does not answer")
            yield heard
    finally:
        await broker.shutdown()
