"""Publishes each answer at once. What the broker did not confirm goes later, from the journal, as history."""

import asyncio
import json
import time
import zlib
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessageInfo

from millside.config.links import Mqtt
from millside.core.answer import message
from millside.core.faults import Fault, Finding
from millside.errors import MillsideError
from millside.mqtt.connection import BROKER_ERRORS, confirmed, connected, make_client, until
from millside.service.coordinator import Coordinator
from millside.service.recorder import MQTT_MARK
from millside.system import clock

TICK_S = 0.5
STATUS_EVERY_S = 60
PATIENCE_S = 0.5  # no more live answers go to a broker that has left one unconfirmed for this long
BATCH = 5  # history is sent in small steps, since it shares the event loop with the PLC
MAX_RECEIPTS = 1000


class Publisher:
    def __init__(self, coordinator: Coordinator, settings: Mqtt) -> None:
        self.coordinator = coordinator
        self.settings = settings
        self.client: Client | None = None
        self.receipts: dict[int, MQTTMessageInfo] = {}  # of answers that the journal's mark has not passed
        self.oldest: tuple[MQTTMessageInfo, float] | None = None
        self.newest = coordinator.recorder.cursor  # later decisions are still on their way to the PLC
        self.offline = json.dumps({"line": coordinator.line.line, "online": False})

    def publish(self, answer: dict[str, Any]) -> None:
        self.newest = answer["id"] or self.newest
        if self.oldest and confirmed(self.oldest[0]):
            self.oldest = None
        if self.client is None or (self.oldest and time.monotonic() - self.oldest[1] > PATIENCE_S):
            return
        receipt = self._send(self.client, "setpoint", json.dumps(answer))
        self.oldest = self.oldest or (receipt, time.monotonic())
        if answer["id"] and len(self.receipts) < MAX_RECEIPTS:
            self.receipts[answer["id"]] = receipt

    async def run(self) -> None:
        client_id = f"millside-{zlib.crc32(self.settings.topic.encode()):08x}"
        while True:
            try:
                client = make_client(self.settings, client_id)
                client.will_set(f"{self.settings.topic}/status", self.offline, qos=1, retain=True)
                async with connected(client, self.settings):
                    await self._converse(client)
            except BROKER_ERRORS as error:
                self.coordinator.alarms.report(
                    "mqtt", Finding.of(Fault.MQTT_DOWN, f"{self.settings.url}: {error}")
                )
            self.receipts = {
                number: receipt for number, receipt in self.receipts.items() if confirmed(receipt)
            }
            await asyncio.sleep(2 * TICK_S)

    async def _converse(self, client: Client) -> None:
        self.client, self.oldest, self.coordinator.broker_linked = client, None, True
        told, told_at = None, 0.0
        try:
            while client.is_connected():
                status = self.coordinator.status()
                news = status | dict.fromkeys(("time", "last", "counts", "scores"))
                if news != told or time.monotonic() - told_at > STATUS_EVERY_S:
                    told, told_at = news, time.monotonic()
                    # Retained, so it must not carry a setpoint that a late reader could take for a fresh one.
                    del status["last"]
                    await self._confirm([self._send(client, "status", json.dumps(status), retain=True)])
                more = await self._send_history(client)
                self.coordinator.alarms.report(
                    "mqtt"
                )  # only now: some brokers hang up on a topic that they deny
                await asyncio.sleep(0.002 if more else TICK_S)
            raise MillsideError("the connection was lost")
        except asyncio.CancelledError:
            with suppress(*BROKER_ERRORS):
                await self._send_history(client)  # moves the mark, so that a restart repeats nothing
            raise
        finally:
            self.client, self.coordinator.broker_linked = None, False

    async def _send_history(self, client: Client) -> bool:
        """Moves the journal's mark past confirmed decisions. True if there may be more."""
        recorder = self.coordinator.recorder
        with recorder.guarded():
            mark = recorder.opened().mark(MQTT_MARK) or 0
            receipts, missed = [], 0
            for number in recorder.opened().decision_ids(mark, self.newest, MAX_RECEIPTS):
                if number not in self.receipts:
                    (entry,) = recorder.opened().entries(after=number - 1, limit=1)
                    past = message(self.coordinator.line, number, entry.decision, entry.delivery, clock.iso)
                    self.receipts[number] = self._send(
                        client, "history", json.dumps(past | {"historical": True})
                    )
                    missed += 1
                receipts.append(self.receipts[number])
                mark = number
                if missed == BATCH:
                    break
            if receipts:
                await self._confirm(receipts)
                recorder.opened().set_mark(MQTT_MARK, mark)
                self.receipts = {
                    number: receipt for number, receipt in self.receipts.items() if number > mark
                }
            return missed == BATCH
        return False

    def _send(self, client: Client, topic: str, payload: str, retain: bool = False) -> MQTTMessageInfo:
        return client.publish(f"{self.settings.topic}/{topic}", payload, qos=1, retain=retain)

    async def _confirm(self, receipts: list[MQTTMessageInfo]) -> None:
        await until(lambda: all(map(confirmed, receipts)), "the broker has stopped confirming messages")
