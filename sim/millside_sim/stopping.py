"""Runs a command's coroutine so that a signal ends it through its own clean-up."""

import asyncio
import logging
import signal
from collections.abc import Coroutine

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
CLEAN_UP_S = 10


def run_until_signal(job: Coroutine[None, None, None]) -> int | None:
    """Returns the signal's number if one came. Only the first counts, so clean-up is not cut short."""
    caught: list[int] = []
    for library in ("asyncua", "amqtt", "transitions"):  # they log a peer's leaving with a traceback
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)

    async def main() -> None:
        task = asyncio.create_task(job)

        def cancel() -> None:
            task.cancel()  # again if need be: asyncua swallows a cancellation here and there
            asyncio.get_running_loop().call_later(CLEAN_UP_S, cancel)

        def stop(number: int) -> None:
            if not caught:
                cancel()
            caught.append(number)

        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    asyncio.run(main())
    return caught[0] if caught else None
