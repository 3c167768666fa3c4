"""What the PLC tells the agent besides its requests: the fallback flag, acknowledgements and results."""

from millside.core.line import Line
from millside.core.records import Outcome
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
        self.results = Group(driver, line.plc.result.values() if line.plc.result else {})
        self.counts: dict[str, int | str] = {}  # the counters' values that have been dealt with
        self.request: int | str = 0
        self.coils: dict[int | None, str] = {}  # of the requests seen, by sequence; None for a Boolean's
        self.undecided: str | None = None  # the coil whose inputs are being taken
        self.early: list[Outcome] = []  # its results, where the PLC has not waited for an answer

    async def pass_on(self, snapshot: Snapshot) -> None:
        if "fallback" in snapshot.signals:
            self.handler.plc_asks(snapshot.value("fallback"))
        if snapshot.request and snapshot.request != self.request:
            self.coils.pop(snapshot.sequence, None)
            self.coils[snapshot.sequence] = snapshot.coil_id
            self.coils = dict(list(self.coils.items())[-OPEN_REQUESTS:])
        self.request = snapshot.request
        self._pass_ack(snapshot)
        found_on_connecting = "result.trigger" not in self.counts
        if counter := self._moved(snapshot, "result.trigger"):
            assert self.plc.result
            outcome = await read_outcome(self.plc.result, self.results, counter, snapshot.began)
            if outcome and outcome.coil_id == self.undecided:
                self.early.append(outcome)
            elif outcome:
                self.handler.finished(outcome, found_on_connecting)

    def note_decided(self) -> None:
        self.undecided = None
        while self.early:
            self.handler.finished(self.early.pop(0), False)

    def _pass_ack(self, snapshot: Snapshot) -> None:
        accepted = snapshot.value("ack.accepted")
        if accepted is None:
            return
        if snapshot.value("trigger") is False:  # its fall settles the request
            if None in self.coils:
                self.handler.acknowledged(self.coils.pop(None), None, bool(accepted))
            return
        sequence = self._moved(snapshot, "ack.sequence")
        if isinstance(sequence, int) and sequence in self.coils:
            self.handler.acknowledged(self.coils.pop(sequence), sequence, bool(accepted))

    def _moved(self, snapshot: Snapshot, key: str) -> int | str | None:
        value = trigger_value(snapshot.signals[key]) if key in snapshot.signals else None
        if value is None or value == self.counts.get(key):
            return None
        self.counts[key] = value
        return value
