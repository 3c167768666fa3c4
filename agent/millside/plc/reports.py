"""What the PLC tells the agent besides its requests: the fallback flag, acknowledgements and results."""

from collections import deque
from collections.abc import Callable
from functools import partial

from millside.core.line import Line
from millside.core.records import follows
from millside.plc.driver import Driver
from millside.plc.handler import Handler
from millside.plc.signals import Snapshot
from millside.plc.tags import Group, read_outcome
from millside.plc.values import trigger_value

OPEN_REQUESTS = 4  # how many of the latest may still be acknowledged


class PlcReports:
    """For one session, since a PLC that was out of sight may have restarted and used its counts again."""

    def __init__(self, driver: Driver, line: Line, handler: Handler) -> None:
        self.plc = line.plc
        self.handler = handler
        self.results = Group(driver, line.plc.result_tags)
        self.counts: dict[str, int | str] = {}  # the counters' values that have been dealt with
        self.request: int | str = 0
        self.coils: dict[int | None, str] = {}  # of the requests seen, by sequence; None for a Boolean's
        self.doubted: str | None = None  # a coil for which the PLC may have accepted an old answer
        # A report waits until the journal has the request that it belongs to.
        self.waiting: deque[tuple[str | None, Callable[[], None]]] = deque()
        self.deciding: str | None = None
        self.coming: str | None = None  # the coil in the PLC's tag, if its request is yet to be dealt with
        self.decided: Snapshot | None = None  # the last request that was
        self.owed: str | None = None  # its coil, until that has a result

    async def pass_on(self, snapshot: Snapshot) -> None:
        if "fallback" in snapshot.signals:
            self.handler.plc_asks(snapshot.value("fallback"))
        is_new = bool(snapshot.request) and snapshot.request != self.request
        if is_new:
            self.coils.pop(snapshot.sequence, None)
            self.coils[snapshot.sequence] = snapshot.coil_id
            self.coils = dict(list(self.coils.items())[-OPEN_REQUESTS:])
        self.request, self.decided = snapshot.request, self.decided or snapshot
        is_old = snapshot.request in (0, self.decided.request) and snapshot.coil_id == self.decided.coil_id
        self.coming = None if is_old else snapshot.coil_id
        self._take_ack(snapshot, is_new)
        found_on_connecting = "result.trigger" not in self.counts
        if self.plc.result and (counter := self._moved(snapshot, "result.trigger")):
            outcome = await read_outcome(self.plc.result, self.results, counter, snapshot.began)
            if outcome and outcome.coil_id == self.owed:  # even if the PLC asks for that id again
                self.owed = None
                self.waiting.append((None, partial(self.handler.finished, outcome, False)))
            elif outcome:
                report = partial(self.handler.finished, outcome, found_on_connecting)
                self.waiting.append((outcome.coil_id, report))
        self._release()

    def note_decided(self, request: Snapshot) -> None:
        if request.request:
            has_result = any(coil_id == request.coil_id for coil_id, _ in self.waiting)
            self.decided, self.owed = request, None if has_result else request.coil_id
        if request.request == self.request != 0:
            self.coming = None
        self.deciding = None
        self._release()

    def _release(self) -> None:
        undecided = {self.deciding, self.coming} - {None}
        while self.waiting and self.waiting[0][0] not in undecided:
            self.waiting.popleft()[1]()

    def _take_ack(self, snapshot: Snapshot, is_new: bool) -> None:
        accepted, trigger = snapshot.value("ack.accepted"), snapshot.value("trigger")
        if accepted is None:
            return
        found_on_connecting = "ack.sequence" not in self.counts
        count = self._moved(snapshot, "ack.sequence")
        if isinstance(trigger, bool):  # the count names no request, so only its moment says which is meant
            if not trigger or (count and snapshot.value("outputs.done") and not is_new):
                self._acknowledge(None, bool(accepted))
        elif isinstance(count, int):
            if found_on_connecting and count and snapshot.sequence and follows(count, snapshot.sequence):
                self.handler.acknowledged(None, count, bool(accepted))
            self._acknowledge(count, bool(accepted))

    def _acknowledge(self, sequence: int | None, accepted: bool) -> None:
        if sequence in self.coils:
            coil_id, doubted, self.doubted = self.coils.pop(sequence), self.doubted, None
            if not (accepted and coil_id == doubted):
                report = partial(self.handler.acknowledged, coil_id, sequence, accepted)
                self.waiting.append((coil_id, report))

    def _moved(self, snapshot: Snapshot, key: str) -> int | str | None:
        value = trigger_value(snapshot.signals[key]) if key in snapshot.signals else None
        if value is None or value == self.counts.get(key):
            return None
        self.counts[key] = value
        return value
