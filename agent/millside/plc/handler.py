"""What the handshake needs of the rest of the agent."""

from typing import Any, Protocol

from millside.core.faults import Finding
from millside.core.records import Decision, Delivery, Outcome, Request
from millside.plc.signals import Snapshot


class Recorded(Protocol):
    @property
    def decision(self) -> Decision: ...


class Handler(Protocol):
    def pulse(self, interval_ms: float | None, findings: list[Finding]) -> None:
        """The request loop is alive. It gives no interval until the next request is sure to be answered."""

    async def decide(self, request: Request) -> Recorded: ...

    def delivered(self, entry: Any, delivery: Delivery) -> None:
        """`entry` is what `decide` gave."""

    def connected(self, found: Snapshot) -> bool:
        """The request that a session finds. Returns whether the PLC is just as this agent left it."""

    def has_answered(self, sequence: int | None, coil_id: str) -> bool:
        """Whether an answer may have come from this state folder. With no sequence, any will do."""

    def linked(self, sequence: int | None, coil_id: str) -> None:
        """A request that stands in the PLC unanswered. Unless it is the last one, coils were missed."""

    def close_latch(self, cause: Finding) -> None: ...

    def acknowledged(self, coil_id: str | None, sequence: int | None, accepted: bool) -> None:
        """With no coil id, it is about the last request before this session."""

    def finished(self, outcome: Outcome, found_on_connecting: bool) -> None: ...

    def plc_asks(self, flag: object) -> None: ...
