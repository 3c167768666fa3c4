"""How often the review's interval holds the true gain over the simulated twin."""

from statistics import fmean

from millside_sim.closed_loop.trial import shipped_line, trained_apart
from millside_sim.plants.plant import Variant
from tests.benchmarks.timing import print_table
from tests.support.gains import stated_and_true

TRAINING_SEED = 1000
# The first seed, on none of which the method was worked out. Then the plant, its coils in shadow and live,
# and how it differs.
CASES = {
    "Mill": (1000, "hsm", 0, 600, Variant()),
    "Mill whose trims act 30 % less than stated": (1000, "hsm", 0, 600, Variant(gain=0.7)),
    "Heater": (2000, "cgl", 400, 600, Variant()),
}


def main(quick: bool) -> None:
    rows = []
    models = {kind: trained_apart(kind, shipped_line(kind), TRAINING_SEED) for kind in ("hsm", "cgl")}
    for name, (first, kind, *run) in CASES.items():
        seeds = range(first, first + (2 if quick else 40))
        trials = [stated_and_true(kind, *models[kind], seed, *run) for seed in seeds]
        inside = sum(stated.low <= true <= stated.high for stated, true, _ in trials)
        figures = [(stated.value, (stated.high - stated.low) / 2, *true) for stated, *true in trials]
        rows.append(
            [name, f"{inside} of {len(trials)}", *(100 * fmean(each) for each in zip(*figures, strict=True))]
        )
    print_table(
        ["Simulated", "Inside", "Stated, %", "Half-width", "True, by the gauge", "In the steel"], rows
    )
