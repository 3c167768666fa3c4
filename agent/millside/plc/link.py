"""Keeps a link to the PLC: one session after another, for as long as the agent runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from millside.core.faults import Fault, Finding
from millside.plc.driver import LINK_ERRORS, Driver, LinkError, describe
from millside.plc.handshake import Handshake

log = logging.getLogger(__name__)

RETRY_S = 0.5


async def keep_linked(
    handshake: Handshake, connect: Callable[[], AbstractAsyncContextManager[Driver]]
) -> None:
    handler = handshake.handler
    while True:
        handler.pulse()
        try:
            async with connect() as driver:
                await handshake.run(driver)
        except Exception as error:  # a protocol's library lets all kinds through when a peer sends nonsense
            fault = error.fault if isinstance(error, LinkError) else Fault.PLC_DOWN
            handler.plc_interval_ms = None
            handler.alarms.report("plc", Finding.of(fault, f"{handshake.line.plc.url}: {describe(error)}"))
            log.debug("the link ended", exc_info=not isinstance(error, LINK_ERRORS))
        await asyncio.sleep(RETRY_S)
