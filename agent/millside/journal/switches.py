"""The fallback switch, as the command line, the web page and the OPC UA server all work it."""

import getpass
import os

from millside.core.records import Switch
from millside.core.state import CHANNELS, LATCHES, asking, fallback_switch
from millside.core.status import FallbackRequest, FallbackState
from millside.errors import MillsideError
from millside.journal.database import Journal

MAX_REASON = 500


def shell_user() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


def one_line(why: str) -> str:
    if len(why) > MAX_REASON:
        raise MillsideError(f"a reason may have {MAX_REASON} characters at most")
    return "".join(c if c.isprintable() else " " for c in why).strip()


def set_fallback(journal: Journal, channel: str, on: bool, who: str, why: str) -> None:
    """Takes effect at the next coil, whether or not the agent is running now."""
    journal.append(Switch(fallback_switch(channel), on, who, one_line(why)))


def reset_latches(journal: Journal, who: str, why: str) -> list[str]:
    """Returns those that were closed."""
    closed = list(fallback_state(journal.switches()).latches)
    for name in closed:
        journal.append(Switch(name, False, who, one_line(why)))
    return closed


def fallback_state(switches: dict[str, Switch]) -> FallbackState:
    asks = tuple(
        FallbackRequest(channel=channel, place=CHANNELS[channel], who=ask.who, why=ask.why)
        for channel, ask in asking(switches).items()
    )
    latches = tuple(latch.key for latch in LATCHES if latch.key in switches)
    return FallbackState(on=bool(asks), asks=asks, latches=latches)
