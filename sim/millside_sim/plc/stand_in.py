"""Plays the line's feeds beside the simulated PLC, so that a rehearsal needs no database and no topic."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from millside.core.line import Line
from millside.core.records import Outcome
from millside.feeds.rehearsal import standing_in
from millside.feeds.values import Cells
from millside.journal.database import Journal

TRIES = 100  # in shadow, a result may be ready before the agent has journalled the request


class FeedStandIn:
    def __init__(self, line: Line, offer: Callable[[str, Cells], object]) -> None:
        self.line = line
        self.offer = offer

    async def report(self, coil_id: str, values: Mapping[str, float]) -> None:
        for name, feed in self.line.feeds.items():
            part = Outcome(coil_id, origin=name)
            for key in feed.results:
                if math.isfinite(value := values.get(key, math.nan)):
                    setattr(part, key, bool(value) if key == "good" else value)
            if part.values():
                await self._append(part)

    async def _append(self, part: Outcome) -> None:
        with Journal(self.line.state_dir, create=True) as journal:
            for _ in range(TRIES):
                if await asyncio.to_thread(journal.append, part, durable=False) or part.request:
                    return
                await asyncio.sleep(0.01)


@asynccontextmanager
async def standing_in_for_feeds(line: Line) -> AsyncIterator[FeedStandIn]:
    if not line.feeds:
        yield FeedStandIn(line, lambda coil_id, cells: None)
        return
    with standing_in(line) as offer:
        yield FeedStandIn(line, offer)
