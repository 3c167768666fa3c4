"""`train` and `compare` as a user runs them, on tables of the papers' sizes and on ten times those."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from millside.system.files import shipped_folder
from millside_sim.plants.history import make_plant, write_history
from tests.benchmarks.accuracy import COILS, SEED
from tests.benchmarks.timing import print_table, seconds

# A command, its target in seconds, and whether it also runs at ten times the size.
RUNS = [(["train"], 60, True), (["train", "--model", "vitnr"], 60, True), (["compare"], 600, False)]


def timed(command, history, kind, out):
    arguments = [*command, history, "--config", shipped_folder("configs") / f"{kind}.yaml", "--out", out]
    options = {"check": True, "capture_output": True}
    took = seconds(lambda: subprocess.run([sys.executable, "-m", "millside", *arguments], **options))
    models = json.loads((out / "metrics.json").read_text())["models"]
    assert min(scores["rmse"] for scores in models.values()) < models["nothing"]["rmse"]
    return took


def main(quick: bool) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for kind, coils in COILS.items():
            coils = 300 if quick else coils
            usual, large = Path(scratch, "usual.csv"), Path(scratch, "large.csv")
            write_history(make_plant(kind, SEED), coils, usual)
            write_history(make_plant(kind, SEED), 10 * coils, large)
            for command, target, scaled in RUNS[:1] if quick else RUNS:
                out = Path(scratch, command[0])
                once = timed(command, usual, kind, out)
                tenfold = timed(command, large, kind, out) if scaled else None
                growth = [tenfold, tenfold / once] if tenfold else ["", ""]
                rows.append([" ".join(command), f"{kind}, {coils:,} rows", target, once, *growth])
    print_table(["Command", "Simulated history", "Target, s", "s", "Ten times the rows, s", "Ratio"], rows)
