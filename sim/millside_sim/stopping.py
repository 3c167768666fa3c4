"""Runs a command's coroutine so that a signal ends it through its own clean-up."""

import asyncio
import logging
import signal
from collections.abc import Coroutine

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_signal(job: Coroutine[None, None, None]) -> int | None:
    """Returns the signal's number if one came. Only the first counts, so that clean-up is never cut short."""
    caught: list[int] = []
    for library in ("asyncua", "amqtt", "transitions"):  # they log a peer's leaving with a traceback
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)

    async def main() -> None:
        task = asyncio.create_task(job)

        def stop(number: int) -> None:
            if not caught:
                task.cancel()
            caught.append(number)

        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(main())
    return caught[0] if caught else None
