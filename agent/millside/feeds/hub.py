"""All of a line's feeds, as the agent uses them."""

import asyncio

from millside.core.faults import Fault, Finding
from millside.core.line import Line
from millside.core.records import Request
from millside.errors import MillsideError
from millside.feeds.database import DatabaseFeed
from millside.feeds.messages import MessageFeed
from millside.feeds.source import FeedHost, FeedSource, NoCoilData
from millside.feeds.values import raw_input


class Feeds:
    def __init__(self, line: Line, host: FeedHost) -> None:
        self.line = line
        self.sources: list[FeedSource] = [
            DatabaseFeed(name, line, host) if settings.sql else MessageFeed(name, line, host)
            for name, settings in line.feeds.items()
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for source in self.sources:
                group.create_task(source.run(), name=source.name)

    async def complete(self, request: Request) -> None:
        """Adds the feeds' raw inputs to the PLC's, or the reason why they are missing."""
        lookups = [self._add(source, request) for source in self.sources if source.settings.inputs]
        await asyncio.gather(*lookups)

    async def _add(self, source: FeedSource, request: Request) -> None:
        wanted = source.settings.inputs
        try:
            cells = await source.inputs(request.coil_id)
        except NoCoilData as lack:
            for name in wanted:
                detail = f"{name}: {source.name} has {lack} for this coil"
                request.flaws[name] = Finding.of(Fault.INPUT_BAD, detail)
        except MillsideError as error:
            request.flaws |= dict.fromkeys(wanted, Finding.of(Fault.FEED_DOWN, f"{source.name}: {error}"))
        else:
            request.values |= {name: raw_input(rules, cells.get(name)) for name, rules in wanted.items()}
