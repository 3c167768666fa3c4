"""The handshake as one state machine, with no I/O and no clock. A test explores every state that it reaches.

The state is a role, which says whether this agent may write, and the stage of the PLC's request. Each read of
the PLC is a `Look`. It gives one sign of other agents, and any events of the request. A pair that has no row
changes nothing. What to write then follows from the state alone: see `duty`.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Role = Literal["new", "watching", "standby", "serving"]
Stage = Literal["idle", "open", "suspect", "missed", "given", "closed", "ending"]
Note = Literal["doubt", "warn", "latch"]  # alarms 5, 87 and 88
Duty = Literal["answer", "hold", "withdraw", "close"]

# fmt: off
ROLES: dict[tuple[Role, str], tuple[Role, Note | None]] = {
    ("new",      "no sign"):        ("serving",  None),
    ("new",      "other's beat"):   ("watching", None),     # it may be this agent's own, from before a crash
    ("new",      "other's answer"): ("watching", "doubt"),
    ("watching", "quiet"):          ("serving",  None),
    ("watching", "other's beat"):   ("standby",  "doubt"),
    ("watching", "other's answer"): ("standby",  "doubt"),
    ("standby",  "quiet"):          ("serving",  "doubt"),
    ("standby",  "other's beat"):   ("standby",  "doubt"),
    ("standby",  "other's answer"): ("standby",  "doubt"),
    ("serving",  "lapse"):          ("new",      None),
    ("serving",  "other's beat"):   ("watching", None),     # a download restores one, but it does not move
    ("serving",  "other's answer"): ("standby",  "doubt"),
}
STAGES: dict[tuple[Stage | Literal["any"], str], tuple[Stage, Note | None]] = {
    ("any",     "found"):         ("missed",  None),     # its age is unknown, so it gets no answer
    ("any",     "asked"):         ("open",    None),
    ("any",     "ended"):         ("idle",    None),
    ("any",     "given"):         ("given",   None),     # a valid answer
    ("any",     "closed"):        ("closed",  None),     # no recommendation
    ("open",    "given up"):      ("missed",  None),
    ("given",   "ended"):         ("ending",  None),     # the answer stands until a read shows otherwise
    ("ending",  "ended"):         ("ending",  None),
    ("ending",  "cleared"):       ("idle",    None),
    ("ending",  "asked"):         ("suspect", None),     # open, but the PLC may have seen the old answer
    ("suspect", "given up"):      ("missed",  None),
    ("suspect", "old answer"):    ("suspect", "warn"),   # a PLC that compares the echo refuses it
    ("suspect", "same coil's"):   ("suspect", "latch"),  # no PLC can tell it from a new one
    ("suspect", "accepted"):      ("idle",    "latch"),  # it has had no answer of its own
}
# fmt: on


class Look(NamedTuple):
    """One read of the PLC, with what the clock and the journal add to it."""

    request: int | str = 0  # differs from one request to the next; 0 while there is none
    coil: str = ""
    boolean: bool = False  # the answer is committed with `done`, and not with `sequence`
    committed: bool = False  # `done` is high, or `sequence` names this request
    valid: bool = False
    echo: str = ""
    foreign: bool = False  # the echo is not of an answer from this state folder
    beat: int = 0  # the agents' heartbeat; 0 if this agent wrote that value
    counting: bool = False  # the heartbeat is a number, so it shows whose it is
    acks: object = None  # the PLC's count of settled answers
    refused: bool = False  # `ack.accepted` is there, and low
    pulsed: bool = False  # a Boolean request came and went since the last read
    first: bool = False  # of its session
    lapsed: bool = False  # the last read is so old that another agent may have taken over
    quiet: bool = False  # a serving agent would have shown itself by now
    overdue: bool = False  # the PLC's timeout may have passed
    unsure: bool = False  # a write that got no reply may still land

    @property
    def answered(self) -> bool:
        return self.committed and self.echo == self.coil

    @property
    def done(self) -> bool:
        return self.boolean and self.committed


class Machine(NamedTuple):
    role: Role = "new"
    stage: Stage = "idle"
    last: Look = Look()

    def see(self, look: Look) -> tuple["Machine", str, list[Note]]:
        """The next state, the sign that led to its role, and what the rest of the agent must be told."""
        role = self.role
        if look.lapsed:
            role, _ = ROLES.get((role, "lapse"), (role, None))
        sign = self._sign(role, look)
        role, note = ROLES.get((role, sign), (role, None))
        machine, notes = Machine(role, self.stage, look), [note]
        for event in self._events(look):
            machine, note = machine.after(event)
            notes.append(note)
        return machine, sign, [note for note in notes if note]

    def after(self, event: str) -> tuple["Machine", Note | None]:
        stage, note = STAGES.get((self.stage, event)) or STAGES.get(("any", event), (self.stage, None))
        return self._replace(stage=stage), note

    def _sign(self, role: Role, look: Look) -> str:
        last = self.last
        appeared = look.echo != last.echo or (look.answered and not last.answered and self.stage != "closed")
        # A PLC may clear the echo with a word of its own. A rival's answer is for the coil that is asked.
        if look.foreign and appeared and (role != "serving" or look.echo == look.coil):
            return "other's answer"
        if look.beat not in (0, last.beat) and (look.counting or role in ("watching", "standby")):
            return "other's beat"
        return "quiet" if look.quiet and role != "new" else "no sign"

    def _events(self, look: Look) -> Iterator[str]:
        last, moved = self.last, look.request != self.last.request
        if look.first or (moved and look.answered and not look.boolean):  # such as one that was restored
            yield "found" if look.request else "ended"
            return
        accepted = ["accepted"] if look.boolean and not look.refused else []
        if last.request and moved and not (look.request and look.coil == last.coil):
            yield from accepted
        if moved or (look.done and look.acks != last.acks):
            yield "ended"
        if look.pulsed:
            yield from ("asked", *accepted, "ended")
        if moved and look.request:
            yield "asked"
            if look.done and look.valid:
                yield "same coil's" if look.echo == look.coil else "old answer"
        if not (look.valid or look.done):
            yield "cleared"
        # A commit that is not for this answer may end the request, and the PLC may then ask again unseen.
        if look.overdue or (look.committed and not last.committed and not moved):
            yield "given up"

    @property
    def is_open(self) -> bool:
        return self.stage in ("open", "suspect")

    @property
    def duty(self) -> Duty | None:
        """`withdraw` drops `valid` and `done`. `close` drops `valid`, and then raises `done`."""
        look = self.last
        if self.role != "serving" or self.stage == "given":
            return None
        if self.is_open and not (look.boolean and (look.valid or look.done)):
            return "hold" if look.unsure else "answer"
        if self.stage == "missed" and look.boolean and not look.unsure:  # its PLC may wait for ever
            return "close"
        if self.stage == "closed":
            return "close" if look.valid else None
        return "withdraw" if look.valid or look.done else None

    def calls(self, checksum: bool) -> list[tuple[str, ...]]:
        """The parts of an answer, call by call. Inside one call they land in any order."""
        if not checksum:
            withdraw: list[tuple[str, ...]] = [("not valid",)] if self.last.valid else []
            return [*withdraw, ("values",), ("read back",), ("valid",), ("commit",)]
        if self.last.boolean:  # such a PLC judges the answer once, when `done` rises
            return [("values", "valid"), ("commit",)]
        return [("values", "valid", "commit")]  # the PLC waits until the checksum shows that all has arrived

    def is_risky(self, call: tuple[str, ...]) -> bool:
        """Whether it could spoil a later answer by landing late. One with the sequence in it could not."""
        return call != ("not valid",) and (self.last.boolean or "commit" not in call)

    def shows_landing(self, call: tuple[str, ...]) -> bool:
        """Whether a read can prove that it has landed. The same coil's values may have stood already."""
        return "values" not in call or self.last.echo != self.last.coil
