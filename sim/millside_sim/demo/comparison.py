"""The demo's own bundles in closed loop, against each plant's practice. It runs as a process of its own."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from millside.linefile import load_line
from millside_sim.closed_loop import trial
from millside_sim.demo.office import TITLES
from millside_sim.demo.summary import (
    BASELINES,
    CHECKED_AFTER,
    DRIFT_AFTER,
    DRIFT_K,
    DRIFT_OVER,
    FIGURES,
    FROZEN_AFTER,
    PLOT,
)
from millside_sim.plants.cgl.alloying import GOOD_IRON, IDEAL_IRON
from millside_sim.plants.plant import ORDINARY, Variant

COILS = 1000
SEED = 2  # the history is seed 0, and the PLCs' coils seed 1
EVENTS = Variant(drift=DRIFT_K, drift_after=DRIFT_AFTER, drift_over=DRIFT_OVER, frozen_after=FROZEN_AFTER)
VARIANTS = {"cgl": EVENTS, "hsm": ORDINARY}
WITHOUT, WITH = "0.68", "tab:blue"


def main() -> None:
    comparisons = {}
    for kind, variant in VARIANTS.items():
        line = load_line(Path(f"{kind}.yaml"))
        assert line.bundle
        comparisons[kind] = trial.compare(
            kind, line, trial.from_bundle(line.bundle, line), COILS, SEED, variant, CHECKED_AFTER
        )
    figure = Figure(figsize=(12, 4.6), layout="constrained")
    heater, mill = figure.subplots(1, 2, width_ratios=[3, 2])
    _draw_iron(heater, comparisons["cgl"])
    _draw_crown(mill, comparisons["hsm"])
    figure.supxlabel(f"SIMULATED: {COILS:,} new coils a line. No evidence about a real plant.", color="0.35")
    figure.savefig(PLOT, dpi=110)
    figures = {kind: comparison.figures for kind, comparison in comparisons.items()}
    Path(FIGURES).write_text(json.dumps(figures, indent=2))


def _draw_iron(axes: Axes, comparison: trial.Comparison) -> None:
    figures = comparison.figures
    axes.axhspan(*GOOD_IRON, color="tab:green", alpha=0.1, label="good coating")
    for errors, name, colour in (
        (comparison.baseline_errors, BASELINES["cgl"], WITHOUT),
        (comparison.errors, "with Millside", WITH),
    ):
        axes.plot(IDEAL_IRON + np.array(errors), ".", color=colour, markersize=4, label=name)
    frozen = np.arange(FROZEN_AFTER, COILS)
    axes.plot(
        frozen, comparison.readings[FROZEN_AFTER:], color="tab:red", linewidth=1, label="the frozen gauge"
    )
    marks = [
        (DRIFT_AFTER, f"a drift of {DRIFT_K} K: followed"),
        (FROZEN_AFTER, "the gauge freezes:\n not followed"),
    ]
    for coil, text in marks:
        axes.axvline(coil, color="0.2", linestyle="--", linewidth=1)
        axes.annotate(f" {text}", (coil, 12.15), va="top")
    accepted = figures["accepted"]
    axes.plot(
        accepted, [8.2] * len(accepted), "^", color="0.2", markersize=3, label="a person accepts the shift"
    )
    gain = f"{100 * figures['improvement']:.0f} % less iron error"
    axes.set_title(f"{TITLES['cgl']}: {gain}", loc="left", weight="bold")
    axes.set(xlabel="coil", ylabel="iron in the coating, %", ylim=(7, 12.2))
    axes.legend(loc="lower center", ncols=3, framealpha=1, markerscale=2.5)


def _draw_crown(axes: Axes, comparison: trial.Comparison) -> None:
    figures = comparison.figures
    bins = np.linspace(-4, 4, 41) * figures["baseline_rmse"]
    for errors, name, rmse, colour, kind in (
        (comparison.baseline_errors, BASELINES["hsm"], figures["baseline_rmse"], WITHOUT, "stepfilled"),
        (comparison.errors, "with Millside", figures["rmse"], WITH, "step"),
    ):
        shown = np.clip(
            errors, bins[0], bins[-1]
        )  # so that outliers show in the end bins, and are not dropped
        style: dict[str, Any] = {"color": colour, "histtype": kind, "linewidth": 2}
        axes.hist(shown, bins.tolist(), label=f"{name}\nRMS {rmse:.2f} µm", **style)
    gain = f"{100 * figures['improvement']:.0f} % less crown error"
    axes.set_title(f"{TITLES['hsm']}: {gain}", loc="left", weight="bold")
    axes.set(xlabel="crown error, µm", ylabel="bars")
    axes.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    main()
