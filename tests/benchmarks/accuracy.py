"""The tables of docs/evidence/comparison.md. Accuracy does not depend on the load, so no time is shown."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_compile.papers import PAPERS
from millside_compile.training.options import Options
from millside_compile.training.summary import score_table, verdict
from millside_compile.training.train import compare
from millside_sim.plants.history import make_plant, write_history
from tests.support.measured import real_sets, stock_rmse

DATA = Path(os.environ.get("MILLSIDE_DATA", Path(__file__).parents[3] / "shared" / "data"))
COILS = {"hsm": 4789, "cgl": 18320}  # as in the papers
SEED = 41
TIMES = ("train s", "µs/row")


def markdown(title, header, rows):
    kept = [at for at, heading in enumerate(header) if heading not in TIMES]
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    print(f"### {title}\n", *("| " + " | ".join(line[at] for at in kept) + " |" for line in lines), sep="\n")
    print(flush=True)


def main(quick: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sets = {
            name: (paths, None, target) for name, (paths, target) in real_sets(DATA).items() if DATA.is_dir()
        }
        for kind, coils in COILS.items():
            path = Path(scratch, f"{kind}.csv")
            write_history(make_plant(kind, SEED), 400 if quick else coils, path)
            sets[f"simulated {kind}"] = ([path], load_line(shipped_folder("configs") / f"{kind}.yaml"), None)
        _every_model(sets, quick)
        _papers_own_way(sets, quick)


def _every_model(sets, quick):
    against_stock = []
    for name, (paths, line, target) in sets.items():
        models = ["lightgbm"] if quick else []
        result = compare(paths, None, line=line, options=Options(target=target, quick=quick, models=models))
        task = result.evaluation.task
        markdown(f"{name}: {len(task.split.train)} + {len(task.split.test)} rows", *score_table(result))
        print(verdict(result.later), end="\n\n")
        ours, stock = result.evaluation.models[0].rmse, stock_rmse(task)
        figures = [
            f"{stock:.3f}",
            f"{ours:.3f}",
            f"{ours / stock:.2f}",
            f"{result.unanswered.share:.1f}",
        ]
        against_stock.append([name, *figures])
    markdown(
        "Default against stock",
        ["set", "stock LightGBM", "default", "ratio", "outside range %"],
        against_stock,
    )


def _papers_own_way(sets, quick):
    """Each paper's split and cleaning, with its three best models. ViTNR at the paper's size needs a GPU."""
    runs = {
        "crown": ("simulated hsm", "paper", ["lightgbm", "xgboost", "random-forest"]),
        "ih": ("simulated cgl", "compact", ["knn", "adaboost", "vitnr"]),
    }
    for paper, (name, size, models) in runs.items():
        paths, line, _ = sets[name]
        # With one fixed preset the folds choose nothing, so one of them gives the same test scores as ten.
        options = Options(**PAPERS[paper] | {"size": "compact" if quick else size}, paper=paper, quick=True)
        result = compare(
            paths, None, line=line, options=replace(options, models=models[:1] if quick else models)
        )
        markdown(f"{name}, --paper {paper} --size {size}", *score_table(result))
        print(*result.evaluation.task.notes, sep="\n", end="\n\n")
