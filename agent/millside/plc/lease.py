"""Decides, from the PLC's own tags, whether this agent may write or another is serving the PLC.

The best sign of an agent is a heartbeat that counts: it shows life, and whose it is. Without one, the serving
agent leaves a mark in the coil id's echo whenever no answer of its own stands there. A flag as the heartbeat
still shows life. With no heartbeat at all, only an unanswered request shows that an agent has gone.
"""

import math
import random
from collections import deque

from millside.plc.outputs import Outputs
from millside.plc.signals import DEAD_S, Snapshot
from millside.plc.values import INTEGERS

BEAT_S = 0.5
WATCH_S = 1.5  # if the heartbeat stands still this long, no agent is serving
LAPSE_S = WATCH_S - BEAT_S  # after this long with no read, another agent may have taken over
READ_WITH_SIGNALS = ("valid", "coil_id", "sequence", "done", "heartbeat")
MARKS = 100  # mark 0 says that the PLC is free
LARGEST_WHOLE_REAL = 2**24


class Lease:
    outputs: Outputs  # of the present session

    def __init__(self, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.grace_s = min(1.0, 0.4 * timeout_s)  # within which a serving agent has answered
        self.held = False
        self.rival = False  # another agent has been seen at work
        self.occupied = False  # another agent has left a mark or an answer, and may still be there
        self.signs: set[tuple[object, ...]] = set()  # of another agent, in the last read
        self.last_read = self.last_sign = self.quiet_since = -math.inf
        self.unanswered_since: float | None = None
        self.beats: deque[int] = deque(maxlen=6)  # the latest, since a server may show an older one
        self.mark: str | None = None  # this agent's own, once it has left one
        self.answered: tuple[int | None, str] | None = None  # this agent's last sequence and echo

    def attach(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.beating = "heartbeat" in outputs.tags
        self.counting = self.beating and outputs.type("heartbeat").name != "Boolean"
        echo = outputs.type("coil_id")
        if echo.name in ("String", "ByteString") or echo.length:
            self.marks = [f"~{number}" for number in range(MARKS)]
        else:
            top = INTEGERS[echo.name][-1] if echo.name in INTEGERS else LARGEST_WHOLE_REAL
            self.marks = [str(top - number) for number in range(MARKS)]

    def holds(self, now: float) -> bool:
        return self.held and now - self.last_read <= LAPSE_S

    def observe(self, snapshot: Snapshot) -> None:
        now = snapshot.began
        lapsed, self.last_read = now - self.last_read > LAPSE_S, now
        if lapsed:
            self.held, self.quiet_since, self.unanswered_since = False, now, None
        before, self.signs = self.signs, self._foreign_signs(snapshot)
        if self.signs - before and not lapsed:
            self.held, self.rival, self.unanswered_since = False, True, None
            self.last_sign = self.quiet_since = now
        if not self.held and self._is_free(snapshot):
            self.held, self.rival, self.occupied, self.unanswered_since = True, False, False, None

    def note_unanswered(self, earliest: float, now: float) -> None:
        """A request, which the PLC raised no sooner than `earliest`, is waiting for some agent."""
        if self.unanswered_since is None and self.last_sign <= earliest:
            self.unanswered_since = now

    def _foreign_signs(self, snapshot: Snapshot) -> set[tuple[object, ...]]:
        beat = snapshot.value("outputs.heartbeat")
        if self.counting:  # 0 is what a PLC starts with, and what an agent leaves when it stops
            return {("beat", beat)} if beat and beat not in self.beats else set()
        signs: set[tuple[object, ...]] = {("beat",)} if beat and not self.held else set()
        echo, sequence = snapshot.text("outputs.coil_id"), snapshot.sequence
        committed = snapshot.value("outputs.done") or (
            sequence and snapshot.value("outputs.sequence") == sequence
        )
        if echo == snapshot.coil_id and committed and (sequence, echo) != self.answered:
            signs.add(("answer", sequence, echo))
        if not self.held and not self.beating and not committed and "done" in self.outputs.tags:
            signs.add(("done is low",))
        # While this agent serves, only a mark counts: the PLC itself may have put anything else there.
        marked = echo in self.marks and echo != snapshot.coil_id
        if echo and echo != self.marks[0] and not self._is_own(echo) and (marked or not self.held):
            signs.add(("echo", echo))
        return signs

    def _is_own(self, echo: str) -> bool:
        return echo == self.mark or (self.answered is not None and echo == self.answered[1])

    def _is_free(self, snapshot: Snapshot) -> bool:
        now = snapshot.began
        if self.beating:
            if self.rival:
                return now - self.quiet_since >= DEAD_S
            return (self.counting and not self.signs) or now - self.quiet_since >= WATCH_S
        echo = snapshot.text("outputs.coil_id")
        if echo:  # a blank says nothing: a PLC may clear it before each request
            answered = any(sign[0] == "answer" for sign in self.signs)
            self.occupied = answered or not (echo == self.marks[0] or self._is_own(echo))
        if not self.occupied:
            return bool(echo) or not snapshot.request or now - self.quiet_since >= WATCH_S
        if snapshot.value("outputs.done") and not snapshot.request:
            self.note_unanswered(now, now)  # a serving agent drops it at once
        patience_s = self.timeout_s if self.rival else self.grace_s
        return self.unanswered_since is not None and now - self.unanswered_since >= patience_s

    @property
    def watching(self) -> bool:
        """Whether a short wait will show if the PLC is free."""
        return not (self.held or self.rival or self.occupied)

    async def beat(self) -> None:
        if not self.beating:
            return
        kind = self.outputs.type("heartbeat").name
        top = 100 if kind in ("SByte", "Byte") else 30_000
        beat = self.beats[-1] % top + 1 if self.beats else random.randint(1, top)
        self.beats.append(beat)
        await self.outputs.put(heartbeat=beat if self.counting else beat % 2)

    async def leave_mark(self, snapshot: Snapshot) -> None:
        echo = snapshot.text("outputs.coil_id")
        if not self.counting and not snapshot.value("outputs.valid") and not (echo and self._is_own(echo)):
            if self.mark not in self.marks:
                self.mark = random.choice([mark for mark in self.marks[1:] if mark != echo])
            await self.outputs.put(coil_id=self.mark)

    async def release(self) -> None:
        """Leaves no answer standing, and lets the next agent begin at once."""
        free = {"heartbeat": 0} if self.counting else {"coil_id": self.marks[0]}
        await self.outputs.withdraw(done=False, **free)
