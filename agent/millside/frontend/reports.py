"""What the agent says on its status socket, and whether that can still be believed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress

from millside.core.line import Line
from millside.core.status import Answer, Status
from millside.system import clock
from millside.system.status_socket import socket_path

SILENCE_S = 3.0  # six reports missed; the PLC gives up on the agent's heartbeat after as long
RETRY_S = 0.5
MAX_LINE = 1 << 20


class AgentReports:
    def __init__(self, line: Line, line_hash: str | None = None) -> None:
        self.line, self.line_hash = line, line_hash
        self.heard: Status | None = None  # the latest report, however old
        self.heard_at = time.time()
        self.on_answer: list[Callable[[Answer], None]] = []
        self._fresh_until = 0.0
        self._valid_until = 0.0
        self._news: list[asyncio.Event] = []

    @property
    def status(self) -> Status | None:
        """None while the agent is silent."""
        return self.heard if time.monotonic() < self._fresh_until else None

    @property
    def answer(self) -> Answer | None:
        """The last answer. It is valid only for as long as a PLC may take it."""
        last = self.status.last if self.status else None
        if last and time.monotonic() >= self._valid_until:
            return last.model_copy(update={"valid": False})
        return last

    def subscribe(self) -> asyncio.Event:
        """An event that is set whenever `status` or `answer` changes. The subscriber clears it."""
        self._news.append(asyncio.Event())
        return self._news[-1]

    async def follow(self) -> None:
        while True:
            with suppress(OSError, asyncio.IncompleteReadError):
                with socket_path(self.line.state_dir) as path:
                    reader, writer = await asyncio.open_unix_connection(path, limit=MAX_LINE)
                with closing(writer):
                    await self._listen(reader)
            self._fall_silent()
            await asyncio.sleep(RETRY_S)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        while True:
            try:
                async with asyncio.timeout(SILENCE_S):
                    self._hear(Status.from_json(await reader.readuntil()))
            except TimeoutError:
                self._fall_silent()

    def _hear(self, status: Status) -> None:
        status = status.model_copy(update={"time": ""})  # the one field that differs in every report
        changed, last = status != self.status, status.last
        before = self.heard.last if self.heard else None
        is_new = last and (before is None or last.request != before.request)
        if last and is_new and status.counts:  # with no counts, the answer is from before a restart
            life_s = min(self.line.answer_life_s, clock.seconds(last.expires) - time.time())
            self._valid_until = time.monotonic() + life_s
            asyncio.get_running_loop().call_later(life_s + 0.01, self._announce)
            for listener in self.on_answer:
                listener(last)
        self.heard, self.heard_at, self._fresh_until = status, time.time(), time.monotonic() + SILENCE_S
        if changed:
            self._announce()

    def _fall_silent(self) -> None:
        self._fresh_until = 0
        self._announce()

    def _announce(self) -> None:
        for news in self._news:
            news.set()
