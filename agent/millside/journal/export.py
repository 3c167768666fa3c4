"""The journal as a history table that `train` reads."""

from collections import Counter
from collections.abc import Iterable, Iterator

from millside.core import names
from millside.core.coil import Coil
from millside.core.law import Law
from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal.database import Entry, Journal
from millside.journal.queries import judged, last_simulated
from millside.system import clock
from millside.system.csvfile import Cell

AGENT = ("mode", "source", "reason", "bundle", "model", "formula")


class Export:
    def __init__(self, line: Line) -> None:
        self.line, self.rolled = line, line.history_rules.result_columns
        # These are engineering values, so they do not go under a header that stands for another unit.
        self.inputs = {
            name: name if tag.column_scale else tag.column or name for name, tag in line.inputs.items()
        }
        self.trims = line.history_rules.trim_columns
        time = line.history.time or "time"
        self.time = time if isinstance(time, str) else time[0]
        self.header = ["origin", line.history.coil_id, self.time, *self.inputs.values()]
        self.header += [line.target, line.history.good]
        if line.law.quality or "quality" in line.results:
            self.header.append(line.history.quality)
        self.header += [column for column in self.rolled.values() if column not in self.inputs.values()]
        self.header += [*self.trims, names.TRIM_EFFECT] if self.trims else []
        self.setpoints = _setpoint_columns(line.law)
        self.header += [names.MISSED, *(f"agent_{name}" for name in AGENT), *self.setpoints]
        self.header += [names.APPLIED, names.OWN_SETPOINT, names.NOT_BELIEVED]
        if twice := [name for name, count in Counter(self.header).items() if count > 1]:
            raise MillsideError(f"two columns would be named {twice[0]}: give the input another `column`")
        self.labelled = 0

    def rows(
        self, journal: Journal, since: float | None = None, until: float | None = None
    ) -> Iterator[Iterable[Cell]]:
        simulated = last_simulated(self.line, journal)
        for entry, coil, missed in judged(self.line, journal, journal.entries(since=since, until=until)):
            cells = self._plant(entry) | self._result(coil) | self._agent(entry)
            cells[names.MISSED] = missed
            cells["origin"] = "simulated" if entry.id <= simulated else "measured"
            if cells.get(self.line.target) is not None:
                self.labelled += 1
            yield map(cells.get, self.header)

    def _plant(self, entry: Entry) -> dict[str, Cell]:
        line, request, situation = self.line, entry.decision.request, entry.decision.situation
        cells: dict[str, Cell] = {
            column: request.values.get(name)
            for name, column in self.inputs.items()
            if name not in situation.frozen
        }
        cells[line.history.coil_id], cells[self.time] = request.coil_id, clock.iso(request.time)
        if "gap" in self.rolled:
            cells[self.rolled["gap"]] = situation.gap
        return cells

    def _result(self, coil: Coil) -> dict[str, Cell]:
        line, outcome, label = self.line, coil.outcome, coil.setpoint_used
        if outcome is None:
            return {}
        cells: dict[str, Cell] = {line.target: label, names.NOT_BELIEVED: coil.doubt}
        if coil.sound or outcome.spoilt:
            cells[line.history.good] = coil.sound
        if outcome.quality is not None and coil.trusted:
            cells[line.history.quality] = outcome.quality
        if label is not None:
            cells[names.OWN_SETPOINT] = not line.law.aim_input and line.law.reports_own_setpoint(coil, label)
        values = outcome.values()
        return cells | {column: values[name] for name, column in self.rolled.items() if name in values}

    def _agent(self, entry: Entry) -> dict[str, Cell]:
        decision, applied = entry.decision, entry.applied
        told = (decision.mode, decision.source, decision.reason.reason, decision.bundle)
        own = (*told, decision.model, decision.formula)
        cells: dict[str, Cell] = {f"agent_{name}": value for name, value in zip(AGENT, own, strict=True)}
        cells[names.APPLIED] = applied
        setpoints = decision.setpoint if isinstance(decision.setpoint, list) else [decision.setpoint]
        cells.update(zip(self.setpoints, setpoints, strict=False))
        if self.trims:
            trim = decision.trim if applied else None
            cells.update(zip(self.trims, trim.trim if trim else [0.0] * len(self.trims), strict=False))
            cells[names.TRIM_EFFECT] = trim.effect if trim else 0.0
        return cells


def _setpoint_columns(law: Law) -> list[str]:
    """One for each of its values. A law that trims has its trims' columns instead."""
    if law.gives_trims:
        return []
    length = law.outputs()["setpoint"].length
    return [f"{names.OWN_ANSWER}{n}" for n in range(1, length + 1)] if length else [names.OWN_ANSWER]
