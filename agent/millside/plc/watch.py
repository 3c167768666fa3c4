"""Feeds the state machine: it adds the times and the journal's word to each snapshot."""

import math
import random
from collections import deque

from millside.plc.handler import Handler
from millside.plc.machine import Duty, Look, Machine, Note
from millside.plc.signals import DEAD_S, Snapshot
from millside.plc.values import INTEGERS
from millside.system import clock

BEAT_S = 0.5
WATCH_S = 1.5  # if the heartbeat stands still this long, no agent is serving
LAPSE_S = WATCH_S - BEAT_S  # after this long with no read, another agent may have taken over
# Release 0.2.0 left one of these words in the echo when it stopped, by the tag's type.
NO_ECHO = {"", "~0", str(2**24), *(str(numbers[-1]) for numbers in INTEGERS.values())}


class Watch:
    def __init__(self, timeout_s: float, handler: Handler) -> None:
        self.timeout_s = timeout_s
        self.handler = handler
        self.machine = Machine()
        self.last_read = self.asked = -math.inf  # a request is as old as the last read that did not show it
        self.quiet_since = math.inf
        self.beats: deque[int] = deque(maxlen=6)  # this agent's latest, since a server may show an older one

    def see(self, snapshot: Snapshot, first: bool, unsure: bool) -> list[Note]:
        if snapshot.request != self.machine.last.request:
            self.asked = self.last_read
        lapsed = first or snapshot.began - self.last_read > LAPSE_S
        self.last_read = snapshot.began
        beat, beating = snapshot.value("outputs.heartbeat"), "outputs.heartbeat" in snapshot.signals
        counting = beating and not isinstance(beat, bool)
        echo, sequence = snapshot.echo, snapshot.sequence
        in_sequence = bool(sequence) and snapshot.value("outputs.sequence") == sequence
        answers = sequence if in_sequence and echo == snapshot.coil_id else None
        look = Look(
            snapshot.request,
            snapshot.coil_id,
            boolean="outputs.done" in snapshot.signals,
            committed=in_sequence or bool(snapshot.value("outputs.done")),
            valid=bool(snapshot.value("outputs.valid")),
            echo=echo,
            foreign=echo not in NO_ECHO and not self.handler.has_answered(answers, echo),
            beat=0 if counting and beat in self.beats else int(beat or 0),
            counting=counting,
            acks=snapshot.value("ack.sequence"),
            refused=snapshot.value("ack.accepted") in (False, 0),
            pulsed=snapshot.pulsed,
            first=first,
            lapsed=lapsed,
            quiet=not lapsed and snapshot.began - self.quiet_since >= self._patience_s(beating),
            overdue=clock.steady() >= self.asked + self.timeout_s,
            unsure=unsure,
        )
        self.machine, sign, notes = self.machine.see(look)
        # With no heartbeat, only a PLC that is kept waiting shows that an agent has gone.
        shows_absence = beating or bool(look.request) != look.committed
        if lapsed or sign != "no sign" or self.machine.role == "serving" or not shows_absence:
            self.quiet_since = math.inf
        if shows_absence:
            self.quiet_since = min(self.quiet_since, snapshot.began)
        return notes

    def _patience_s(self, beating: bool) -> float:
        if self.machine.role == "standby":
            return DEAD_S if beating else 0.8 * self.timeout_s
        return WATCH_S if beating else min(1.0, 0.4 * self.timeout_s)

    def note(self, event: str) -> None:
        self.machine, _ = self.machine.after(event)

    @property
    def may_write(self) -> bool:
        return self.machine.role == "serving" and clock.steady() - self.last_read <= LAPSE_S

    @property
    def duty(self) -> Duty | None:
        return self.machine.duty if self.may_write else None

    def next_beat(self, kind: str) -> int:
        """Each agent counts from a start of its own. 0 is what a PLC starts with, and an agent leaves."""
        top = 100 if kind in ("SByte", "Byte") else 30_000
        self.beats.append(self.beats[-1] % top + 1 if self.beats else random.randint(1, top))
        return self.beats[-1] % 2 if kind == "Boolean" else self.beats[-1]
