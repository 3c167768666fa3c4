"""The agent watching itself: what the gate, the authority and the scoreboard say must be switched, and when.

Each verdict is a switch in the journal, so it outlasts a restart, and stands while there is no evidence.
"""

from collections.abc import Iterator
from itertools import islice

from millside.core import authority as rules
from millside.core.authority import ACCEPTED, MEASURED_SLOPE, REJECTED, Asked, Shift
from millside.core.coil import Coil, Doubt
from millside.core.correction import FADE, overdue
from millside.core.faults import Fault, Finding
from millside.core.formatting import rough_text
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.recent_coils import KEPT, RecentCoils
from millside.core.records import AGENT, Switch
from millside.core.scoreboard import Scoreboard, spoilt_coils

SHIFT_ALARMS = (Fault.SHIFT_UNCONFIRMED, Fault.CORRECTION_AT_LIMIT)
VERDICTS = (*SHIFT_ALARMS, Fault.MODEL_DRIFT, Fault.FORMULA_OFF)  # they also end unaided
# When a stop ends, the results from its time no longer count towards these verdicts.
OUTDATES = {
    stop.key: (Fault.MODEL_DRIFT.key, Fault.SETPOINTS_HARM.key)
    for stop in (Fault.TRIMS_HARM, Fault.SETPOINTS_HARM, Fault.SHIFT_UNCONFIRMED)
}
BAD_IN_A_ROW = 10  # readings that stop the setpoints, believed or not
DOUBTED_IN_A_ROW = 3  # results that raise the gate's alarm
REFUSED_IN_A_ROW = 12  # coils: more than a lot of one product

Switches = dict[str, Switch]


class Trust:
    def __init__(self, line: Line, recent: RecentCoils) -> None:
        self.line, self.recent = line, recent
        self.ended_after: dict[str, int] = {}  # by switch: the latest coil's serial when it last ended

    def note_switch(self, switch: Switch) -> None:
        if not (coils := self.recent.learned_from()):
            return
        if not switch.on:
            for name in (switch.name, *OUTDATES.get(switch.name, ())):
                self.ended_after[name] = coils[-1].serial
        elif switch.name == ACCEPTED and not self.line.law.gives_trims:
            shift = Shift.of_switch(switch)
            for coil in coils:
                coil.accept(shift.of(coil.product))
        elif switch.name == REJECTED:
            shift = Shift.of_switch(switch)
            for coil in coils:
                if (accepted := shift.takes_back) and not self.line.law.gives_trims:
                    coil.accept(-accepted.of(coil.product) - accepted.earlier)
                if coil.request >= shift.first:
                    coil.reject()

    def authority(self, card: Card, switches: Switches) -> float:
        measured = float(switches[MEASURED_SLOPE].value) if MEASURED_SLOPE in switches else None
        return rules.authority(card, self.line, measured)

    def about_the_results(self, card: Card | None, switches: Switches) -> list[Finding]:
        """What stands for as long as the latest results are as they are."""
        findings, late = [], self._coils_overdue()
        read = (coil for coil in reversed(self.recent.coils) if self.line.law.reading(coil) is not None)
        doubts = [coil.doubt for coil in islice(read, DOUBTED_IN_A_ROW)]
        if len(doubts) == DOUBTED_IN_A_ROW and doubts[0] and not {None, Doubt.REJECTED} & set(doubts):
            findings.append(Finding.of(Fault.GAUGE_STUCK, doubts[0]))
        elif late and self.line.learns_live and Fault.SHIFT_UNCONFIRMED.key not in switches:
            findings.append(Finding.of(Fault.RESULTS_OVERDUE))
        if card and card.correction and card.correction.needed and (late is None or late >= FADE):
            findings.append(Finding.of(Fault.MODEL_NEEDS_RESULTS))
        return findings

    def _coils_overdue(self) -> int | None:
        """None on a line whose model has had no result yet."""
        coils = self.recent.predicted
        for waited, coil in enumerate(reversed(coils)):
            if coil.right_value is not None:
                return overdue((each.informed for each in coils), waited, self.line.law.result_lag)
        was_held = any(coil.given is not None for coil in coils)
        return len(coils) if was_held else None

    def due(self, card: Card | None, switches: Switches) -> list[Switch]:
        """The verdicts that differ from the switches."""
        changes = [each for each in self._verdicts(card, switches) if each.on != (each.name in switches)]
        if changes or ACCEPTED not in switches:
            return changes
        rest = rules.rest_of(Shift.of_switch(switches[ACCEPTED]), self.line, self.recent.coils)
        why = "the rest of the accepted shift"
        return [Switch(ACCEPTED, True, AGENT, why, rest.model_dump_json())] if rest else []

    def _verdicts(self, card: Card | None, switches: Switches) -> Iterator[Switch]:
        """On each fault for which there is evidence either way."""
        shifted = any(alarm.key in switches for alarm in SHIFT_ALARMS)
        steered = self._evidence(Fault.SETPOINTS_HARM)
        spoilt = spoilt_coils(self.line, steered)
        for fault, stands, asked in self._shifts(card, switches, spoils=shifted and bool(spoilt)):
            if stands != (fault.key in switches):
                shift = rules.shift_since(self.line, rules.onset(asked), asked)
                yield _verdict(fault, self._in_words(shift) if stands else None, shift.model_dump_json())
                shifted = shifted or stands
        if card is None and self._read_bad(steered):
            spoilt = f"the last {BAD_IN_A_ROW} coils all read bad"
        if cause := self._reversed_slope(card) or (None if shifted else spoilt):
            yield _verdict(Fault.SETPOINTS_HARM, cause)
        if cause := self.line.law.harm(self._evidence(Fault.TRIMS_HARM), card):
            yield _verdict(Fault.TRIMS_HARM, cause)
        board = Scoreboard(self.line, self._evidence(Fault.MODEL_DRIFT))
        if card and board.has_scored("model") and Fault.SHIFT_UNCONFIRMED.key not in switches:
            bound, down = self.authority(card, switches), Fault.MODEL_DRIFT.key in switches
            yield _verdict(Fault.MODEL_DRIFT, board.against_the_model(bound, down=down))
        board = Scoreboard(self.line, self._evidence(Fault.FORMULA_OFF))
        cause = board.against_the_formula(down=Fault.FORMULA_OFF.key in switches)
        if cause or board.has_scored("formula"):
            yield _verdict(Fault.FORMULA_OFF, cause)

    def _shifts(
        self, card: Card | None, switches: Switches, *, spoils: bool
    ) -> Iterator[tuple[Fault, bool, list[Asked]]]:
        low, high = self._bound(card, switches)
        evidence = self._evidence(Fault.CORRECTION_AT_LIMIT)
        asked = rules.asked_for(self.line, evidence)
        # Where only a few coils are sampled, the memory is full before it has the usual number of results.
        fewest = rules.LEVEL_RESULTS // (3 if len(evidence) == KEPT else 1)
        if high > 0 and len(asked) >= fewest:
            surely = Fault.CORRECTION_AT_LIMIT.key not in switches
            yield Fault.CORRECTION_AT_LIMIT, rules.level_past(asked, low, high, surely=surely), asked
        if (quality := self.line.law.quality) is None or card is None:
            return
        evidence, distance = self._evidence(Fault.SHIFT_UNCONFIRMED), quality.spoiling_distance
        asked = rules.asked_for(self.line, evidence)
        amounts = [amount for _, amount in asked]
        if stop := switches.get(Fault.SHIFT_UNCONFIRMED.key):
            since = rules.asked_since(Shift.of_switch(stop).first, asked)
            yield Fault.SHIFT_UNCONFIRMED, not rules.within_reach(since, high, distance), since
        elif asked and (spoils or self._keeps_refusing() or rules.would_spoil(amounts, high, distance)):
            yield Fault.SHIFT_UNCONFIRMED, True, asked
        elif bad := [coil for coil in self._read_bad(evidence) if coil.anchor is not None]:
            claims = [(coil, (coil.claimed or 0) - (coil.anchor or 0)) for coil in bad]
            yield Fault.SHIFT_UNCONFIRMED, True, claims

    def _read_bad(self, coils: list[Coil]) -> list[Coil]:
        """The latest steered coils, if all read bad on one side. A result that is not believed may not move a
        setpoint, but it may stop one: a gauge at the end of its scale looks frozen. A dead one may not."""
        quality = self.line.law.quality
        steered = (coil for coil in reversed(coils) if coil.claimed is not None and coil.applied)
        latest = list(islice(steered, BAD_IN_A_ROW))[::-1]
        if quality is None or len(latest) < BAD_IN_A_ROW:
            return []
        readings = [self.line.law.reading(coil) or 0.0 for coil in latest]
        dead = self.recent.gate.frozen and latest[-1].doubt is Doubt.IMPOSSIBLE
        all_bad = max(readings) < quality.good[0] or min(readings) > quality.good[1]
        return latest if all_bad and not dead else []

    def _keeps_refusing(self) -> bool:
        """Coils that get no setpoint may bring no result, so the evidence would never grow."""
        after = self.ended_after.get(Fault.SHIFT_UNCONFIRMED.key, -1)
        latest = islice(reversed(self.recent.predicted), REFUSED_IN_A_ROW)
        reasons = [coil.decision.reason.fault for coil in latest if coil.decision and coil.serial > after]
        return reasons == [Fault.CORRECTION_TOO_LARGE] * REFUSED_IN_A_ROW

    def _bound(self, card: Card | None, switches: Switches) -> tuple[float, float]:
        """The levels that the agent can follow. A mill's caps are its authority, and stay where they are."""
        if not self.line.law.gives_trims:
            reach = self.authority(card, switches) if card else 0.0
            return -reach, reach
        reach = self.line.law.reach(self.recent.coils)
        known = Shift.of_switch(switches[ACCEPTED]).amount if ACCEPTED in switches else 0.0
        return (min(known, 0) - reach, max(known, 0) + reach) if reach else (0.0, 0.0)

    def _evidence(self, fault: Fault) -> list[Coil]:
        """The coils since its switch last ended."""
        after = self.ended_after.get(fault.key, -1)
        return [coil for coil in self.recent.coils if coil.serial > after]

    def _in_words(self, shift: Shift) -> str:
        amount = rough_text(abs(shift.amount), self.line.predicted_unit)
        return self.line.law.words.shift.format(amount, "higher" if shift.amount > 0 else "lower")

    def _reversed_slope(self, card: Card | None) -> str | None:
        quality, shown = self.line.law.quality, (card.quality_slope or 0.0) if card else 0.0
        if quality is None or self.line.mode != "live" or quality.trust_slope or shown * quality.slope >= 0:
            return None
        return (
            f"the quality's slope is {quality.slope:g}, and the history shows {shown:.2g}: "
            "correct its sign, or add `trust_slope: true`"
        )

    def ended_by_a_new_bundle(self) -> list[Switch]:
        """The verdicts on the old model. A shift stays where the new one starts from the same level."""
        stays = self.line.keeps_its_level or self.line.law.gives_trims
        ended = [Fault.MODEL_DRIFT, *([] if stays else SHIFT_ALARMS)]
        return [Switch(fault.key, False, AGENT, "a new model") for fault in ended]


def _verdict(fault: Fault, cause: str | None, value: str = "") -> Switch:
    return Switch(fault.key, bool(cause), AGENT, cause or "the results no longer show it", value)
