"""The demo's embedded MQTT broker, and a subscriber that shows what really came through it."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from amqtt.broker import Broker
from paho.mqtt.client import MQTTMessage

from millside.config.links import Mqtt
from millside.mqtt.connection import connected

Heard = dict[tuple[str, str], dict[str, Any]]  # each answer, by line and coil id


@asynccontextmanager
async def serve_broker(port: int) -> AsyncIterator[Heard]:
    heard: Heard = {}

    def note(message: MQTTMessage) -> None:
        with suppress(ValueError, LookupError, TypeError):  # anyone on this machine may publish anything
            answer = json.loads(message.payload)
            heard[answer["line"], answer["coil_id"]] = answer

    listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": listeners, "plugins": plugins})
    await broker.start()
    try:
        settings = Mqtt(url=f"mqtt://127.0.0.1:{port}", topic="plant", version="3.1.1")
        # An answer that the broker was too slow to confirm comes as history.
        topics = {"plant/+/setpoint": note, "plant/+/history": note}
        async with connected(settings, "demo", subscriptions=topics):
            yield heard
    finally:
        await broker.shutdown()
