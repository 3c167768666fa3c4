"""How a coil came out. Every page, filter and report takes it from here."""

from enum import StrEnum

from millside.core.coil import Coil, Doubt
from millside.core.faults import Fault
from millside.core.line import Line


class CoilVerdict(StrEnum):
    NONE = ""
    DOUBTED = "Not believed"
    GOOD = "Good"
    BAD = "Bad"


def window_of(line: Line, coil: Coil) -> tuple[float, float, float] | None:
    """The low end, the target and the high end for its gauge's reading, if the line has a gauge."""
    if quality := line.law.quality:
        return quality.good[0], quality.target, quality.good[1]
    target, tolerance = coil.number(line.law.aim_input), line.watch.tolerance
    return None if target is None else (target - tolerance, target, target + tolerance)


def in_tolerance(line: Line, coil: Coil) -> bool | None:
    """None without a believed reading."""
    window, reading = window_of(line, coil), line.law.reading(coil)
    if window is None or reading is None or coil.doubt or not _is_ours(coil):
        return None
    return window[0] <= reading <= window[2]


def verdict_of(line: Line, coil: Coil) -> CoilVerdict:
    """Bad is out of tolerance, or marked as not good. `Law.spoilt` asks what the setpoint is to blame for."""
    if coil.outcome is None or not coil.trusted or not _is_ours(coil):
        return CoilVerdict.NONE
    if coil.doubt and not (coil.doubt is Doubt.FAR and coil.outcome.spoilt):  # the mark bears that out
        return CoilVerdict.DOUBTED
    signs = {coil.outcome.good, in_tolerance(line, coil)} - {None}
    if not signs:
        return CoilVerdict.NONE
    return CoilVerdict.GOOD if all(signs) else CoilVerdict.BAD


def _is_ours(coil: Coil) -> bool:
    """The line's window and its `good` say nothing of a product that Millside is not meant for."""
    findings = coil.decision.findings if coil.decision else []
    return all(finding.fault is not Fault.NOT_APPLICABLE for finding in findings)
