"""All that the handshake needs of a protocol. A tag is named by its text in the line file."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from millside.core.faults import Fault
from millside.errors import MillsideError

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


class Write(NamedTuple):
    tag: str
    value: Any  # already fitted to the type; an array of Byte is bytes
    type: TagType


class Driver(Protocol):
    """One session with a PLC. The order inside one read or one write is undefined."""

    notifies: bool  # whether its protocol has subscriptions. If not, the PLC is polled, which is no fault

    def address(self, tag: str) -> Hashable:
        """Equal for two spellings of one tag."""

    async def read(self, tags: Sequence[str]) -> list[Reading]: ...

    async def write(self, writes: Sequence[Write]) -> None:
        """Raises if the PLC refuses any. A write that timed out may still land later."""

    async def types(self, tags: Sequence[str]) -> list[TagType]: ...

    async def units(self, tags: Sequence[str]) -> list[str | None]:
        """Each tag's engineering unit, where the PLC states one."""

    async def subscribe(
        self, tags: Sequence[str], interval_ms: float, notify: Callable[[str, Reading], None]
    ) -> float | None:
        """Replaces the earlier subscription. Returns the granted interval in ms, or None if refused."""


def describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError):
        return "no reply"
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return str(error) or repr(error)
