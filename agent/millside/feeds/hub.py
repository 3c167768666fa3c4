"""All of a line's feeds, as the agent uses them."""

import asyncio
import logging
from collections.abc import Callable

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Request
from millside.errors import MillsideError
from millside.feeds import rehearsal
from millside.feeds.database import DatabaseFeed
from millside.feeds.messages import MessageFeed
from millside.feeds.source import FeedHost, FeedSource, NoCoilData
from millside.feeds.values import raw_input

log = logging.getLogger(__name__)


class Feeds:
    def __init__(self, line: Line, host: FeedHost) -> None:
        self.line = line
        self.sources: list[FeedSource] = [
            DatabaseFeed(name, line, host) if settings.sql else MessageFeed(name, line, host)
            for name, settings in line.feeds.items()
        ]
        self._rehearsed = False

    def _in_rehearsal(self) -> bool:
        """It lasts until the agent restarts, so that a real feed never gets a simulated coil's id."""
        self._rehearsed = self._rehearsed or rehearsal.is_running(self.line)
        return self._rehearsed

    async def run(self, may_start: Callable[[], bool]) -> None:
        """`may_start` is false for as long as a simulated PLC may yet turn up."""
        while not may_start():
            await asyncio.sleep(0.02)
        if not self._in_rehearsal():
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(source.run(), name=source.name) for source in self.sources]
                while not self._in_rehearsal():
                    await asyncio.sleep(0.5)
                for task in tasks:
                    task.cancel()
        for source in self.sources:
            source.report_link(None)
        log.info("This is a rehearsal: the simulated PLC stands in for the feeds until the agent restarts")

    async def complete(self, request: Request) -> None:
        """Adds the feeds' raw inputs to the PLC's, or the reason why they are missing."""
        await asyncio.gather(
            *(self._add(source, request) for source in self.sources if source.settings.inputs)
        )

    async def _add(self, source: FeedSource, request: Request) -> None:
        wanted = source.settings.inputs
        try:
            if self._in_rehearsal():
                cells = rehearsal.offered(self.line, request.coil_id)
            else:
                cells = await source.inputs(request.coil_id)
        except NoCoilData as lack:
            for name in wanted:
                detail = f"{name}: {source.name} has {lack} for this coil"
                request.flaws[name] = Finding.of(Fault.INPUT_BAD, detail)
        except MillsideError as error:
            request.flaws |= dict.fromkeys(wanted, Finding.of(Fault.FEED_DOWN, f"{source.name}: {error}"))
        else:
            request.values |= {name: raw_input(rules, cells.get(name)) for name, rules in wanted.items()}
