"""What the PLC tells the agent besides its requests: the fallback flag, acknowledgements and results."""

from millside.core.line import Line
from millside.core.records import Outcome, follows
from millside.plc.driver import Driver
from millside.plc.handler import Handler
from millside.plc.haste import Haste
from millside.plc.signals import Snapshot
from millside.plc.tags import Group, read_outcome
from millside.plc.values import trigger_value

OPEN_REQUESTS = 4  # how many of the latest may still be acknowledged


class PlcReports:
    """For one session, since a PLC that was out of sight may have restarted and used its counts again."""

    def __init__(self, driver: Driver, line: Line, handler: Handler, haste: Haste) -> None:
        self.plc = line.plc
        self.handler = handler
        self.haste = haste
        self.results = Group(driver, line.plc.result_tags)
        self.counts: dict[str, int | str] = {}  # the counters' values that have been dealt with
        self.request: int | str = 0
        self.coils: dict[int | None, str] = {}  # of the requests seen, by sequence; None for a Boolean's
        self.undecided: str | None = None  # the coil whose inputs are being taken
        self.early: list[Outcome] = []  # its results, where the PLC has not waited for an answer
        self.unserved: int | None = None  # the newest request's sequence, until the agent is done with it
        # A PLC that does not wait sends it at once.
        self.early_ack: tuple[str, int | None, bool] | None = None

    async def pass_on(self, snapshot: Snapshot) -> None:
        if "fallback" in snapshot.signals:
            self.handler.plc_asks(snapshot.value("fallback"))
        is_new = bool(snapshot.request) and snapshot.request != self.request
        if is_new:
            self.coils.pop(snapshot.sequence, None)
            self.coils[snapshot.sequence] = snapshot.coil_id
            self.coils = dict(list(self.coils.items())[-OPEN_REQUESTS:])
        if is_new and self.counts:  # the request that is found on connecting is never served
            self._pass_early_ack()
            self.unserved = snapshot.sequence
        self.request = snapshot.request
        self._pass_ack(snapshot, is_new)
        found_on_connecting = "result.trigger" not in self.counts
        if counter := self._moved(snapshot, "result.trigger"):
            assert self.plc.result
            outcome = await read_outcome(self.plc.result, self.results, counter, snapshot.began)
            if outcome and outcome.coil_id == self.undecided:
                self.early.append(outcome)
            elif outcome:
                self.handler.finished(outcome, found_on_connecting)

    def note_decided(self, sequence: int | None) -> None:
        """Only now has the journal a request that the early reports can belong to."""
        self.undecided = None
        if sequence == self.unserved:
            self._pass_early_ack()
        while self.early:
            self.handler.finished(self.early.pop(0), False)

    def is_open(self, snapshot: Snapshot) -> bool:
        """Whether the PLC still asks, and has not yet acknowledged an answer."""
        return bool(snapshot.request) and snapshot.sequence in self.coils

    def _pass_ack(self, snapshot: Snapshot, is_new: bool) -> None:
        accepted, trigger = snapshot.value("ack.accepted"), snapshot.value("trigger")
        if accepted is None:
            return
        found_on_connecting = "ack.sequence" not in self.counts
        count = self._moved(snapshot, "ack.sequence")
        if isinstance(trigger, bool):  # the count names no request, so only its moment says which is meant
            if not trigger or (count and snapshot.value("outputs.done") and not is_new):
                self._acknowledge(None, accepted)
        elif isinstance(count, int):
            if found_on_connecting and count and snapshot.sequence and follows(count, snapshot.sequence):
                self.handler.acknowledged(None, count, bool(accepted))
            self._acknowledge(count, accepted)

    def _acknowledge(self, sequence: int | None, accepted: object) -> None:
        if sequence not in self.coils:
            return
        coil_id = self.coils.pop(sequence)
        if accepted and coil_id == self.haste.doubted:  # which answer it accepted is unknown
            return
        if sequence and sequence == self.unserved:
            self.early_ack = coil_id, sequence, bool(accepted)
        else:
            self.handler.acknowledged(coil_id, sequence, bool(accepted))

    def _pass_early_ack(self) -> None:
        if self.early_ack:
            self.handler.acknowledged(*self.early_ack)
        self.unserved = self.early_ack = None

    def _moved(self, snapshot: Snapshot, key: str) -> int | str | None:
        value = trigger_value(snapshot.signals[key]) if key in snapshot.signals else None
        if value is None or value == self.counts.get(key):
            return None
        self.counts[key] = value
        return value
