"""The demo's own bundles in closed loop, against each plant's practice. It runs as a process of its own."""

import json
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from millside.linefile import load_line
from millside_sim.closed_loop import trial
from millside_sim.demo.office import TITLES
from millside_sim.demo.summary import BASELINES, FIGURES, MEASURES, PLOT

COILS = 2000
SEED = 2  # the history is seed 0, and the PLCs' coils seed 1


def main() -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    figure.suptitle(f"SIMULATED: {COILS:,} new coils a line. No evidence about a real plant.")
    figures = {}
    for kind, axes in zip(TITLES, figure.subplots(1, 2), strict=True):
        line = load_line(Path(f"{kind}.yaml"))
        assert line.bundle
        comparison = trial.compare(kind, line, trial.from_bundle(line.bundle, line), COILS, SEED)
        figures[kind] = comparison.figures
        _draw(axes, kind, comparison)
    figure.savefig(PLOT, dpi=110)
    Path(FIGURES).write_text(json.dumps(figures, indent=2))


def _draw(axes: Axes, kind: str, comparison: trial.Comparison) -> None:
    figures, unit = comparison.figures, comparison.figures["unit"]
    bins = np.linspace(-4, 4, 49) * figures["baseline_rmse"]
    for errors, name, rmse, style in (
        (comparison.baseline_errors, BASELINES[kind], figures["baseline_rmse"], {"color": "0.75"}),
        (comparison.errors, "with Millside", figures["rmse"], {"histtype": "step", "linewidth": 2}),
    ):
        # Clipped, so that the outliers show in the end bins and are not dropped.
        shown = np.clip(errors, bins[0], bins[-1])
        axes.hist(shown, bins.tolist(), label=f"{name}\nRMS {rmse:.2f} {unit}", **style)
    axes.set(title=f"{TITLES[kind]} (simulated)", xlabel=f"{MEASURES[kind]}, {unit}", ylabel="coils")
    axes.legend(frameon=False, loc="upper left")


if __name__ == "__main__":
    main()
