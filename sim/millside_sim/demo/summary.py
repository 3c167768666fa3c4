"""The closed-loop comparison, as the terminal shows it."""

import json
from collections.abc import Iterator
from pathlib import Path

FIGURES, PLOT = "comparison.json", "comparison.png"
MEASURES = {"hsm": "crown error", "cgl": "distance of the coating's iron from its target"}
BASELINES = {"hsm": "Level 2 alone", "cgl": "operators"}
DRIFT_K, DRIFT_AFTER, DRIFT_OVER, FROZEN_AFTER = 8, 150, 150, 700  # K, and coils
CHECKED_AFTER = 30  # coils from an alarm until the simulated engineer has checked the gauge
BAR = 30


def comparison_lines(folder: Path) -> Iterator[str]:
    for kind, figures in json.loads((folder / FIGURES).read_text()).items():
        before, after, change = figures["baseline_rmse"], figures["rmse"], -100 * figures["improvement"]
        yield f"{kind}  RMS {MEASURES[kind]}, {figures['coils']:,} coils"
        for name, rmse, remark in (
            (BASELINES[kind], before, ""),
            ("with Millside", after, f"  {change:+.0f} %, limits broken: {figures['violations']}"),
        ):
            bar = "#" * round(BAR * rmse / max(before, after))
            yield f"     {name:<17}{bar:<{BAR}} {rmse:.2f} {figures['unit']}{remark}"
        if "outside_iron_window" in figures:
            ours, theirs = figures["outside_iron_window"], figures["baseline_outside_iron_window"]
            yield f"     coils outside the iron window: {theirs} under the operators, {ours} with Millside"
            accepted = " and ".join(map(str, figures["accepted"])) or "none"
            yield f"     a drift of {DRIFT_K} K was followed; `correction accept` came at coil {accepted}"
            held = figures["reasons"].get("gauge_stuck", 0)
            yield f"     then the gauge froze, and was not followed: the correction was held for {held} coils"
    yield f"Plot: {folder / PLOT}"
