"""Which source answers next: asked by each coil's decision, and by every view of the line."""

from collections.abc import Iterable

from millside.core.faults import Finding
from millside.core.records import Source


def next_source(findings: Iterable[Finding], *, has_formula: bool) -> Source:
    """The best source that none of the findings rules out."""
    consequences = {finding.fault.consequence for finding in findings}
    if "no answer" in consequences:
        return "none"
    if "formula" not in consequences:
        return "model"
    return "formula" if has_formula and "no formula" not in consequences else "none"
