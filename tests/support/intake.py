"""An agent with one feed and its journal, and no PLC."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

from paho.mqtt.publish import multiple

from millside.core.inputs import convert
from millside.core.records import Decision, Outcome, Request, Situation
from millside.feeds.hub import Feeds
from millside.feeds.source import FeedHost
from millside.linefile import parse_line
from millside.service.coordinator import Coordinator
from tests.support.agent import line_settings

QUALITY = {"target": 10, "good": [8.5, 11.5], "slope": 0.15}


class Rig:
    def __init__(self, folder, feed, broker=None):
        settings = line_settings(1) | {"feeds": {"level2": feed}}
        settings["setpoint"] |= {"quality": QUALITY}
        if broker:
            settings["mqtt"] = {"url": broker.url, "topic": "t"}
        self.line, self.broker = parse_line(settings, folder), broker
        self.agent = Coordinator(self.line, "")
        self.alarms, recorder = self.agent.alarms, self.agent.recorder
        self.journal = recorder.opened()
        host = FeedHost(self.alarms.report, self.agent.take, lambda: recorder.state.recent, recorder.opened)
        self.feeds = Feeds(self.line, host)
        (self.source,) = self.feeds.sources

    def record(self, *requests):
        for request in requests:
            self.journal.append(Decision(request, Situation(), "shadow"), durable=False)
        self.agent.recorder.catch_up()

    def request(self, *coil_ids, at=None):
        self.record(*(Request(coil_id, None, at or time.time(), 0, {}) for coil_id in coil_ids))

    def finish(self, coil_id):
        self.agent.finished(Outcome(coil_id, steady=0, measured=530))

    async def ask(self, coil_id):
        request = Request(coil_id, None, time.time(), 0, {})
        await self.feeds.complete(request)
        self.record(request := convert(self.source.settings.inputs, request))
        return request

    def qualities(self, **which):
        entries = (entry for entry in self.journal.entries(**which) if entry.outcome)
        found = {entry.decision.request.coil_id: entry.outcome.quality for entry in entries}
        return {coil_id: quality for coil_id, quality in found.items() if quality is not None}

    async def send(self, *bodies, qos=1):
        if messages := [(self.source.settings.mqtt, json.dumps(body), qos) for body in bodies]:
            await asyncio.to_thread(multiple, messages, "127.0.0.1", self.broker.port)

    async def wait(self, condition):
        async with asyncio.timeout(30):
            while self.agent.upkeep() or not condition():
                await asyncio.sleep(0.01)

    async def caught_up(self):
        asked = time.monotonic()
        self.source._wake.set()
        await self.wait(lambda: self.source._whole_at > asked or self.source._wake.set())

    @asynccontextmanager
    async def running(self, *, linked=True):
        running = asyncio.create_task(self.feeds.run())
        try:
            if self.broker and linked:
                await self.caught_up()
            yield
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running

    async def until(self, condition):
        async with self.running(linked=False):
            await self.wait(condition)
