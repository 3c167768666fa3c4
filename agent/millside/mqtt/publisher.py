"""Publishes each answer at once. What the broker did not take goes later, from the journal, as history."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from millside.config.links import Mqtt
from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.status import Answer, Status
from millside.journal.database import Journal, JournalError
from millside.mqtt.backlog import BATCH, MQTT_MARK, next_batch
from millside.mqtt.connection import BROKER_ERRORS, BrokerConnection, LastWill, Receipt, connected

TICK_S = 0.5
STATUS_EVERY_S = 60
DENIED_RETRY_S = 5
PATIENCE_S = 0.5  # nothing more goes live to a broker that has left a message unconfirmed for this long
MAX_SENT = 1000  # beyond that, an answer that went out live also comes as history
EVER_CHANGING = {"time", "last", "counts", "scores"}


class Publisher:
    def __init__(
        self,
        line: Line,
        settings: Mqtt,
        status: Callable[[], Status],
        journal: Callable[[], Journal],
        report: Callable[[list[Finding]], None],
    ) -> None:
        """`report` gets what is wrong with the link now: nothing, once it works."""
        self.line, self.settings = line, settings
        self.status, self.journal, self.report = status, journal, report
        self.will = LastWill(self._topic("status"), json.dumps({"line": line.line, "online": False}), True)
        self.sent: set[int] = set()  # the journal's ids past the mark that the broker has taken live
        self.connection: BrokerConnection | None = None
        self.unconfirmed: deque[tuple[Receipt, int | None]] = deque()
        self.denied: dict[str, Receipt] = {}  # by topic, until a message on it is accepted

    def publish_answer(self, answer: Answer) -> None:
        self._send_live("setpoint", answer.to_json(), answer.id)

    def publish_fate(self, answer: Answer) -> None:
        """With no setpoint in it, so that nobody can take it for a fresh one."""
        fields = answer.model_dump(include={"id", "line", "coil_id", "sequence", "time", "fate"})
        self._send_live("fate", json.dumps(fields), None)

    async def run(self) -> None:
        while True:
            try:
                async with connected(self.settings, will=self.will) as connection:
                    await self._keep_publishing(connection)
            except BROKER_ERRORS as error:
                down = Finding.of(Fault.MQTT_DOWN, f"{self.settings.url}: {error}")
                self.report([down, *self._denials()])
            await asyncio.sleep(2 * TICK_S)

    def _topic(self, name: str) -> str:
        return f"{self.settings.topic}/{name}"

    def _send_live(self, name: str, payload: str, number: int | None) -> None:
        oldest = next((receipt for receipt, _ in self.unconfirmed if receipt.reply is None), None)
        overdue = oldest is not None and time.monotonic() - oldest.sent > PATIENCE_S
        if self.connection and not overdue:
            self.unconfirmed.append((self.connection.publish(self._topic(name), payload), number))

    async def _keep_publishing(self, connection: BrokerConnection) -> None:
        self.connection = connection
        told, told_at = "", 0.0
        try:
            while True:
                connection.check()
                status = await self._settled_status(connection)
                news = status.to_json(without=EVER_CHANGING)
                due = news != told or time.monotonic() - told_at > STATUS_EVERY_S
                if self._may_try("status") and (due or self._topic("status") in self.denied):
                    told, told_at = news, time.monotonic()
                    # Retained, so it must not carry a setpoint that a late reader could take for a fresh one.
                    payload = status.to_json(without={"last"})
                    await self._confirm(connection, connection.publish(self.will.topic, payload, retain=True))
                more = await self._send_history(connection, status.last)
                # Only now is the link called good: some brokers hang up on a topic that they deny.
                self.report(self._denials())
                await asyncio.sleep(0.002 if more else TICK_S)
        except asyncio.CancelledError:
            with suppress(*BROKER_ERRORS):  # moves the mark, so that a restart repeats nothing
                await self._send_history(connection, (await self._settled_status(connection)).last)
            raise
        finally:
            self.connection = None
            self._settle_live()
            self.unconfirmed.clear()

    async def _settled_status(self, connection: BrokerConnection) -> Status:
        """Once the broker has replied to every live message up to its last answer."""
        while self.unconfirmed:
            await connection.confirm([self.unconfirmed[0][0]])
            self._settle_live()
        return self.status()

    async def _send_history(self, connection: BrokerConnection, last: Answer | None) -> bool:
        """Moves the journal's mark past what the broker has taken. True if there may be more to send."""
        if not (last and last.id and self._may_try("history")):
            return False
        with suppress(JournalError):  # it has an alarm of its own
            mark = self.journal().mark(MQTT_MARK) or 0
            self.sent = {number for number in self.sent if mark < number <= last.id}
            answers, reached = next_batch(self.line, self.journal(), mark, last.id, self.sent)
            payloads = [json.dumps(answer.model_dump() | {"historical": True}) for answer in answers]
            receipts = [connection.publish(self._topic("history"), payload) for payload in payloads]
            if await self._confirm(connection, *receipts) and reached != mark:
                self.journal().set_mark(MQTT_MARK, reached)
                return len(answers) == BATCH
        return False

    def _settle_live(self) -> None:
        while self.unconfirmed and self.unconfirmed[0][0].reply is not None:
            receipt, number = self.unconfirmed.popleft()
            if self._accepted(receipt) and number and len(self.sent) < MAX_SENT:
                self.sent.add(number)

    async def _confirm(self, connection: BrokerConnection, *receipts: Receipt) -> bool:
        await connection.confirm(receipts)
        verdicts = [self._accepted(receipt) for receipt in receipts]
        return all(verdicts)

    def _accepted(self, receipt: Receipt) -> bool:
        if receipt.denial:
            self.denied[receipt.topic] = receipt
        else:
            self.denied.pop(receipt.topic, None)
        return not receipt.denial

    def _denials(self) -> list[Finding]:
        detail = "; ".join(str(receipt.denial) for receipt in self.denied.values())
        return [Finding.of(Fault.MQTT_DENIED, detail)] if detail else []

    def _may_try(self, name: str) -> bool:
        denied = self.denied.get(self._topic(name))
        return denied is None or time.monotonic() - denied.sent > DENIED_RETRY_S
