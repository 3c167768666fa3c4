"""A review as its template takes it, for the Results tab and for `millside report`."""

from typing import Any

from millside.core.account import Fate
from millside.core.faults import Fault
from millside.frontend.web import drawing
from millside.review.checks import advice, criteria
from millside.review.figures import Review
from millside.review.gain import mean, root_mean_square
from millside.system import clock


def shown(review: Review) -> dict[str, Any]:
    checked = criteria(review)
    names = {"Fate": Fate, "Fault": Fault, "mean": mean, "rms": root_mean_square, "review": review}
    return names | {"criteria": checked, "advice": advice(review.line, checked), "plots": _plots(review)}


def _plots(review: Review) -> dict[str, drawing.Plot]:
    def spell(seconds: float) -> str:
        return clock.local(seconds)[:10] if long else clock.local(seconds)[5:16]

    rows, unit = review.rows, review.line.predicted_unit and f", {review.line.predicted_unit}"
    long = rows.time.max() - rows.time.min() > 5 * 86400
    plots = {}
    if mean(rows.correction) is not None:
        series = {"correction": rows.correction, "authority": rows.authority, "": -rows.authority}
        plots[f"The correction{unit}"] = drawing.plot(rows.time, series, ["authority", ""], spell=spell)
    if review.errors:
        errors = {review.subject: review.whole.errors}
        plots[f"The {review.subject}'s error{unit}"] = drawing.plot(rows.time, errors, spell=spell)
        plots[f"The latest bundle's coils by their error{unit}"] = drawing.histogram(review.errors)
    return plots
