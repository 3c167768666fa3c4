"""All that the handshake needs of a protocol. A tag is named by its text in the line file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from millside.core.faults import Fault
from millside.errors import MillsideError

CALL_S = 1.5  # short, so that a link that returns is found again within 5 s
LINK_ERRORS = (MillsideError, OSError)  # a driver raises no others; a call with no reply is a TimeoutError


class LinkError(MillsideError):
    def __init__(self, text: str, fault: Fault = Fault.PLC_DOWN) -> None:
        super().__init__(text)
        self.fault = fault


class Reading(NamedTuple):
    value: Any  # a flag, a number, text, bytes (an array of Byte too), a list of these, or None
    good: bool = True
    why: str = "Good"  # the status, in the protocol's own words


@dataclass(frozen=True)
class TagType:
    name: str  # Boolean, String, ByteString, Float, Double, or a key of `values.INTEGERS`
    length: int | None = None  # of an array
    writable: bool = True
    missing: str = ""  # why, if the PLC has no such tag
    capacity: int | None = None  # of a String, in bytes, where it is known


class Write(NamedTuple):
    tag: str
    value: Any  # already fitted to the type; an array of Byte is bytes
    type: TagType


class Driver(Protocol):
    """One session with a PLC. The order inside one read or one write is undefined."""

    notifies: bool = False  # whether its protocol has subscriptions. If not, polling is no fault
    keeps_order: bool = False  # whether it asks for a read's tags in their order, in however many calls

    async def read(self, tags: Sequence[str]) -> list[Reading]: ...

    async def write(self, writes: Sequence[Write], deadline: float = math.inf) -> None:
        """Raises if the PLC refuses any. A write that timed out may still land later.

        Of several calls, it begins none after the `deadline`, which is by `clock.steady`.
        """

    async def types(self, tags: Sequence[str]) -> list[TagType]: ...

    def overlap(self, tag: str, other: str) -> bool:
        """Whether a write to one would change the other, as with two spellings of one tag."""

    async def is_stopped(self) -> bool:
        """Whether the PLC says that its program does not run. Not every protocol can."""
        return False

    async def units(self, tags: Sequence[str]) -> list[str | None]:
        """Each tag's engineering unit, where the PLC states one."""
        return [None] * len(tags)

    async def subscribe(
        self, tags: Sequence[str], interval_ms: float, notify: Callable[[str, Reading], None]
    ) -> float | None:
        """Replaces the earlier subscription. Returns the granted interval in ms, or None if refused."""
        return None


def describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no reply"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or repr(error)
