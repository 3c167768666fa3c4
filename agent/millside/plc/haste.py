"""Notices a PLC that raises its Boolean trigger before the agent has taken the last coil's answer back.

Unless that PLC compares the echoed coil id, it takes the old answer, and no write can come in time.
"""

from collections.abc import Callable

from millside.core.faults import Fault, Finding
from millside.plc.signals import Snapshot

ALARM_S = 86400  # the race may be lost only now and then


class Haste:
    def __init__(self, close_latch: Callable[[Finding], None]) -> None:
        self.close_latch = close_latch
        self.request: int | str = 0  # in the last read
        self.doubted: str | None = None  # the latest request's coil, if it found another coil's answer
        self.warning: Finding | None = None
        self.warned_at = 0.0

    def observe(self, snapshot: Snapshot, answered: int | str) -> None:
        """`answered` is the last request for which the agent raised `done`."""
        before, self.request = self.request, snapshot.request
        if snapshot.request == before:
            return
        if self.doubted and before not in (0, answered):
            self._note_early_end(snapshot)
        if snapshot.request:
            self._note_request(snapshot)

    def _note_request(self, snapshot: Snapshot) -> None:
        stands = snapshot.value("outputs.done") and snapshot.value("outputs.valid")
        self.doubted = None
        if stands and snapshot.text("outputs.coil_id") != snapshot.coil_id:
            self.doubted, self.warned_at = snapshot.coil_id, snapshot.began
            self.warning = Finding.of(Fault.PLC_HASTY, f"coil {self.doubted}")

    def _note_early_end(self, snapshot: Snapshot) -> None:
        """It got no answer of its own, so an answer that it accepted was the old one."""
        asks_again = snapshot.request and snapshot.coil_id == self.doubted
        if snapshot.value("ack.accepted") and not asks_again:
            self.warning = None
            self.close_latch(Finding.of(Fault.PLC_TOOK_OLD_ANSWER, f"coil {self.doubted}"))

    def findings(self, now: float) -> list[Finding]:
        return [self.warning] if self.warning and now - self.warned_at < ALARM_S else []
