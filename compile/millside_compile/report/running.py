"""The page that `report` writes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from markupsafe import Markup

from millside.core.faults import Fault
from millside.core.line import Line
from millside.errors import MillsideError
from millside.journal.database import Journal
from millside.journal.queries import judged, last_simulated
from millside.journal.step_tests import last_step_test
from millside_compile.report import plots
from millside_compile.report.criteria import Criterion, criteria, verdict
from millside_compile.report.page import render
from millside_compile.report.review import Review
from millside_compile.scores import rmse, score

USUAL_COILS = 20_000


def running_page(line: Line, journal: Journal, since: float | None, until: float | None) -> tuple[str, str]:
    """The page, and its verdict."""
    earlier = []
    if since is None and until is None:
        earlier = journal.decision_ids(0, journal.last_id(), -1)[:-USUAL_COILS]
    after = max(earlier, default=0)
    gaps = [gap for _, gap in _between(journal.records(after, "gap"), since, until)]
    review = Review(line, judged(line, journal, journal.entries(after=after, since=since, until=until)), gaps)
    if not review.sources:
        raise MillsideError("the journal has no coil in that time")
    checked, step_test = criteria(review, journal.switches()), last_step_test(line, journal)
    if step_test and (gain := step_test.gain):
        name = "The last step test found no reversed sign"
        checked.append(Criterion(name, gain.verdict != "reversed", f"gain {gain.value:.2f}"))
    faults = [(Fault.named(reason), count) for reason, count in review.reasons.most_common()]
    switches = _between(journal.records(kind="switch"), review.span[0], until)
    page = render(
        "running.html",
        line=line,
        review=review,
        simulated=review.first_id <= last_simulated(line, journal),
        earlier=len(earlier),
        criteria=checked,
        verdict=verdict(line, checked),
        scores={name: score(review.truth, review.truth + each) for name, each in review.errors.items()},
        plots=_plots(review) if review.errors else {},
        trims={applied: _with_and_without_trims(review, applied) for applied in (False, True)},
        expected_quality=_expected_quality(review),
        step_test=step_test,
        faults=[(fault, count) for fault, count in faults if fault not in (Fault.OK, Fault.SHADOW)],
        switches=switches[::-1],
    )
    return page, verdict(line, checked)


def _between(
    records: Iterable[tuple[int, float, Any]], since: float | None, until: float | None
) -> list[tuple[float, Any]]:
    return [(time, record) for _, time, record in records if (since or 0) <= time < (until or math.inf)]


def _with_and_without_trims(review: Review, applied: bool) -> dict[str, float]:
    """One of the two errors is measured. The other follows from the gains in the line file."""
    bars = [coil for coil in review.coils if coil.applied == applied and coil.score.truth is not None]
    if not bars or not review.bindings:
        return {}
    at_preset = np.array([bar.score.truth for bar in bars])
    trimmed = at_preset + np.array([bar.trim_effect for bar in bars])
    return {"bars": len(bars), "at_preset": rmse(at_preset), "trimmed": rmse(trimmed)}


def _expected_quality(review: Review) -> float | None:
    """Its RMS distance from the target, had the coils that ran without Millside run with it."""
    quality, errors = review.line.law.quality, review.errors.get(review.subject)
    not_applied = np.array([not coil.applied for coil in review.scored])
    if quality is None or errors is None or not not_applied.any():
        return None
    return abs(quality.slope) * rmse(errors[not_applied])


def _plots(review: Review) -> dict[str, Markup]:
    line, truth, errors = review.line, review.truth, review.errors
    unit = f", {line.predicted_unit}" if line.predicted_unit else ""
    label, best = f"predicted - measured{unit}", next(iter(errors))
    when = np.array([1000 * coil.time for coil in review.scored]).astype("datetime64[ms]")
    drawn = {
        f"The {best} against the results": plots.agreement(
            truth, truth + errors[best], line.law.words.quantity + unit
        ),
        "Errors": plots.histogram(errors, label),
        "Error over time": plots.over_time(when, {best: errors[best]}, label, "UTC"),
    }
    size = max(line.watch.window, len(truth) // 100)
    if (blocks := len(truth) // size) >= 2:
        rolling = {
            name: list(map(rmse, np.split(each[: blocks * size], blocks))) for name, each in errors.items()
        }
        drawn["RMSE over time"] = plots.lines(rolling, f"RMSE{unit}", f"blocks of {size} coils")
    return drawn
