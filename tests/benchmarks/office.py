"""`simulate` and `predict` as a user runs them, on mill histories of the paper's size and larger."""

import tempfile
from pathlib import Path

from millside.system.files import shipped_folder
from tests.benchmarks.timing import print_table, seconds
from tests.support import millside


def main(quick):
    sizes, times = (500, 1000) if quick else (5000, 50_000, 500_000), {}
    config = ("--config", shipped_folder("configs") / "hsm.yaml")
    with tempfile.TemporaryDirectory() as folder:
        history, model, bundle = (Path(folder, name) for name in ("history.csv", "model", "bundle"))
        for bars in sizes:
            took = {"simulate hsm": seconds(millside, "simulate", "hsm", "--coils", bars, "--out", history)}
            if not bundle.exists():
                millside("train", history, *config, "--out", model, "--quick")
                millside("compile", model, *config, "--out", bundle)
            printed = []
            took["predict, deriving the history inputs"] = seconds(
                lambda printed=printed: printed.append(millside("predict", bundle, history, *config).stdout)
            )
            assert printed[0].count("\n") == bars + 1
            for name, spent in took.items():
                times.setdefault(name, []).append(spent)
    print_table(["Command", *(f"{bars:,} bars, s" for bars in sizes)], [[n, *t] for n, t in times.items()])
