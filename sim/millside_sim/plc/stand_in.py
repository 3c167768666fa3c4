"""Reports results as the line's feeds would, so that a rehearsal needs no database and no topic."""

import asyncio
import math
from collections.abc import Mapping

from millside.core.line import Line
from millside.core.records import Outcome
from millside.journal.database import Journal

TRIES = 100  # in shadow, a result may be ready before the agent has journalled the request


async def report_as_feeds(line: Line, coil_id: str, values: Mapping[str, float]) -> None:
    for name, feed in line.feeds.items():
        part = Outcome(coil_id, origin=name)
        for key in feed.results:
            if math.isfinite(value := values.get(key, math.nan)):
                setattr(part, key, bool(value) if key == "good" else value)
        if part.values():
            await _append(line, part)


async def _append(line: Line, part: Outcome) -> None:
    with Journal(line.state_dir, create=True) as journal:
        for _ in range(TRIES):
            if await asyncio.to_thread(journal.append, part, durable=False) or part.request:
                return
            await asyncio.sleep(0.01)
