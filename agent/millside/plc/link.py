"""Keeps a link to the PLC: one session after another, for as long as the agent runs."""

import asyncio
import logging
import time

from millside.core.faults import Fault, Finding
from millside.plc.driver import LINK_ERRORS, LinkError, describe
from millside.plc.handshake import Handshake
from millside.plc.protocols import Connect

log = logging.getLogger(__name__)

RETRY_S = 0.5  # while nothing answers, so that a cable that comes back is found within 5 s
SETTLED_S = 5.0  # a session that lasted this long was no refusal
# The pauses after one refusal, two in a row, and so on. The last one is repeated.
PAUSES_S = (0.5, 1.0, 2.0, 4.0)
OWN_PAUSES_S = {
    Fault.PLC_LOGIN: (5.0, 30.0, 120.0),  # five quick failures lock a client out of some servers
    Fault.PLC_SLOW: (1.0,),  # it may be a bad cable after all, and each try takes seconds anyway
}


class BackOff:
    """How long to leave the PLC alone after a try that failed."""

    def __init__(self) -> None:
        self.refusals = 0

    def pause_s(self, error: Exception, session_s: float | None) -> float:
        """`session_s` is how long the session lasted, if one was opened."""
        if isinstance(error, TimeoutError) or (isinstance(error, OSError) and session_s is None):
            self.refusals = 0
            return RETRY_S
        if session_s is not None and session_s > SETTLED_S:
            self.refusals = 0
        self.refusals += 1
        pauses = OWN_PAUSES_S.get(fault_of(error), PAUSES_S)
        return pauses[min(self.refusals, len(pauses)) - 1]


def fault_of(error: Exception) -> Fault:
    return error.fault if isinstance(error, LinkError) else Fault.PLC_DOWN


async def keep_linked(handshake: Handshake, connect: Connect) -> None:
    back_off = BackOff()
    while True:
        opened, pause_s = None, RETRY_S
        try:
            async with connect() as driver:
                opened = time.monotonic()
                await handshake.run(driver)
        except Exception as error:  # a protocol's library lets all kinds through when a peer sends nonsense
            detail = f"{handshake.line.plc.url}: {describe(error)}"
            handshake.handler.pulse(None, [Finding.of(fault_of(error), detail)])
            log.debug("the link ended", exc_info=not isinstance(error, LINK_ERRORS))
            pause_s = back_off.pause_s(error, None if opened is None else time.monotonic() - opened)
        await asyncio.sleep(pause_s)
