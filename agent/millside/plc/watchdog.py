"""Feeds the service's watchdog through a long wait that has a limit of its own."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PULSE_S = 0.5


@contextmanager
def pulsing(pulse: Callable[[], None]) -> Iterator[None]:
    async def repeat() -> None:
        while True:
            pulse()
            await asyncio.sleep(PULSE_S)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
