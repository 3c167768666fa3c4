"""A PLC in memory and a clock that skips every wait, so that the handshake's races are quick and exact."""

import asyncio
import selectors
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from millside.core.decide import decide
from millside.core.faults import Fault, Finding
from millside.core.records import Switch
from millside.core.state import LineState
from millside.linefile import parse_line
from millside.plc.driver import LINK_ERRORS, Reading, TagType
from millside.plc.handshake import Handshake
from millside.service.alarms import Alarms
from millside.system import clock
from tests.support.agent import line_settings, merged
from tests.support.plc import COIL, HANDSHAKE

WALL = 1_800_000_000


class SkippingLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.seconds = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        self.seconds += seconds
        return []

    def time(self):
        return self.seconds


def now():
    return asyncio.get_running_loop().time()


class MemoryPlc:
    """Its tags are those of the node-opcua PLC. `tags` adds to them: name -> (type, value)."""

    def __init__(self, **tags):
        tags = HANDSHAKE | {"Request": ("Boolean", False), "Done": ("Boolean", False)} | tags
        self.kinds = {name: kind for name, (kind, _) in tags.items()}
        self.values = {name: value for name, (_, value) in tags.items()} | COIL
        self.sessions = []
        self.unreadable = set()
        self.notifying = True
        self.polled = False  # its protocol has no subscriptions
        self.call_s = 0.002
        self.order = list  # of the tags inside one call
        self.on_read = lambda name: None  # called before each tag is read
        self.store = self.set  # what it does with a client's write
        self.history = []  # the tags after each single write of a client's

    def __getitem__(self, name):
        return self.values[name]

    def set(self, **values):
        for name, value in values.items():
            changed, self.values[name] = value != self.values[name], value
            for session in self.sessions:
                if changed and self.notifying and name in session.watched:
                    asyncio.get_running_loop().call_later(0.001, session.notify, f"s={name}", Reading(value))

    def raise_request(self, sequence, coil=None, **inputs):
        self.set(Valid=False, RspSeq=0, Begin=sequence, **inputs, CoilId=coil or f"C{sequence}")
        self.set(ReqSeq=sequence)

    async def ask(self, sequence, coil=None, **inputs):
        """The setpoint that it takes, or None."""
        self.raise_request(sequence, coil, **inputs)
        return await self.answer(lambda: self["RspSeq"] == sequence)

    async def answer(self, committed, timeout_s=5):
        end = now() + timeout_s
        while now() < end and not committed():
            await asyncio.sleep(0.005)
        taken = committed() and self["Valid"] and self["CoilIdEcho"] == self["CoilId"]
        return self["Setpoint"] if taken else None


class MemoryDriver:
    def __init__(self, plc, calls):
        self.plc, self.calls = plc, calls
        self.watched, self.notifies = set(), not plc.polled
        self.keeps_order = not plc.polled
        plc.sessions.append(self)

    def overlap(self, tag, other):
        return tag == other

    async def is_stopped(self):
        return False

    async def read(self, tags):
        self.calls.append(("read", now(), tags))
        await asyncio.sleep(self.plc.call_s / 2)
        found = {}
        for name in self.plc.order(tag[2:] for tag in tags):
            self.plc.on_read(name)
            bad = name in self.plc.unreadable
            found[name] = Reading(None, False, "BadSensorFailure") if bad else Reading(self.plc[name])
        await asyncio.sleep(self.plc.call_s / 2)
        return [found[tag[2:]] for tag in tags]

    async def write(self, writes, deadline=None):
        self.calls.append(("write", now(), [write.tag for write in writes]))
        await asyncio.sleep(self.plc.call_s / 2)
        for write in self.plc.order(writes):
            self.plc.store(**{write.tag[2:]: write.value})
            self.plc.history.append(dict(self.plc.values))
        await asyncio.sleep(self.plc.call_s / 2)

    async def types(self, tags):
        values = [self.plc[tag[2:]] for tag in tags]
        lengths = [len(value) if isinstance(value, list | bytes) else None for value in values]
        return [TagType(self.plc.kinds[tag[2:]], length) for tag, length in zip(tags, lengths, strict=True)]

    async def units(self, tags):
        return [None] * len(tags)

    async def subscribe(self, tags, interval_ms, notify):
        self.watched, self.notify = {tag[2:] for tag in tags}, notify
        for tag in tags:
            notify(tag, Reading(self.plc[tag[2:]]))
        return interval_ms


def memory_line(**changes):
    return parse_line(merged(merged(line_settings(1), {"plc": {"heartbeat": None}}), changes), Path())


class MemoryAgent:
    """The real handshake and the real formula, and a list of all that passes between them."""

    def __init__(self, peer, **changes):
        self.plc, self.line = peer, memory_line(**changes)
        self.calls, self.answers, self.acks, self.outcomes, self.unanswered, self.errors = (
            [] for _ in range(6)
        )
        self.alarms, self.state = Alarms(), LineState(self.line)
        self.plc_interval_ms = None
        self.deciding_s = 0.001

    async def start(self):
        """Returns how long it took until the link was up."""
        began, self.plc_interval_ms = now(), None
        self.handshake = Handshake(self.line, self)
        self.task = asyncio.create_task(self._keep_linked())
        while self.plc_interval_ms is None and not self.errors and not self.task.done():
            await asyncio.sleep(0.01)
        return now() - began

    async def _keep_linked(self):
        while True:
            self.driver = MemoryDriver(self.plc, self.calls)
            try:
                await self.handshake.run(self.driver)
            except LINK_ERRORS as error:
                self.errors.append(error)
            await asyncio.sleep(0.5)

    async def stop(self, kill=False):
        if kill:
            self.handshake.outputs = None  # so that it has no last word
        self.task.cancel()
        with suppress(asyncio.CancelledError):
            await self.task

    @property
    def faults(self):
        return {finding.fault for findings in self.alarms.by_part.values() for finding in findings}

    @property
    def writes(self):
        return [tags for kind, _, tags in self.calls if kind == "write"]

    def pulse(self, interval_ms, findings):
        self.plc_interval_ms = interval_ms
        self.alarms.report("plc", *findings)

    def plc_asks(self, flag):
        pass

    def close_latch(self, cause):
        self.state.note(Switch(cause.reason, True, "agent", cause.detail))
        self.alarms.report("switches", *self.state.restrictions(None))

    def connected(self, found):
        self.linked(found.sequence, found.coil_id)
        return False

    def has_answered(self, sequence, coil_id):
        return any(own.coil_id == coil_id and sequence in (None, own.sequence) for own in self.answers)

    async def decide(self, request):
        await asyncio.sleep(self.deciding_s)
        no_model = Finding.of(Fault.NO_MODEL)
        return SimpleNamespace(decision=decide(self.state.open(no_model, request), no_model))

    def delivered(self, entry, delivery):
        self.answers.append(SimpleNamespace(**vars(entry.decision.request), decision=entry.decision))
        self.answers[-1].state, self.answers[-1].detail = delivery.state, delivery.detail

    def linked(self, sequence, coil_id):
        self.unanswered.append((sequence, coil_id))

    def acknowledged(self, coil_id, sequence, accepted):
        self.acks.append((coil_id, sequence, accepted))

    def finished(self, outcome, found_on_connecting):
        self.outcomes.append(
            SimpleNamespace(**vars(outcome), found=found_on_connecting, after=len(self.answers))
        )


def in_no_time(test):
    """Runs an async test on the skipping clock."""

    @wraps(test)
    def run(*arguments, **options):
        with (
            asyncio.Runner(loop_factory=SkippingLoop) as runner,
            patch.object(clock, "steady", runner.get_loop().time),
            patch("time.time", lambda: WALL + clock.steady()),
        ):
            runner.run(test(*arguments, **options))

    return run


async def started(peer=None, **changes):
    agent = MemoryAgent(peer or MemoryPlc(), **changes)
    await agent.start()
    return agent.plc, agent
