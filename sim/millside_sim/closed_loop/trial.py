"""Does the agent make better steel? One seed of a plant with the agent, against the same seed without."""

import math
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from millside.core.faults import Fault
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Record, Switch
from millside.core.scores import rms
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_sim.closed_loop.loop import Loop, Model, Turn
from millside_sim.plants.cgl.control import LIMITS_C
from millside_sim.plants.history import PAPER_ROWS, make_plant, write_history
from millside_sim.plants.hsm import FinishingMill
from millside_sim.plants.hsm.physics import STANDS
from millside_sim.plants.plant import ORDINARY, Result, Variant


@dataclass(frozen=True)
class Comparison:
    figures: dict[str, Any]
    # Mill: each bar's crown error with and without the agent. Heater: the agent's and the formula's distance
    # from the operators' setpoint, on the coils that they alloyed well.
    errors: list[float]
    baseline_errors: list[float]


def run_trial(
    kind: str, coils: int, seed: int, variant: Variant, config: Path | None, bundle: Path | None
) -> dict[str, Any]:
    line = live(load_line(config)) if config else shipped_line(kind)
    tags = make_plant(kind, seed, variant).next_coil().values
    if foreign := [name for name in line.plc.inputs if name not in tags]:
        raise MillsideError(f"the simulated {kind} has no input {', '.join(foreign[:8])}")
    if line.law.outputs()["setpoint"].length != (len(STANDS) if kind == "hsm" else None):
        raise MillsideError(f"the line file's law or its number of stands does not fit the simulated {kind}")
    line, model = (line, from_bundle(bundle, line)) if bundle else trained_apart(kind, line, seed, variant)
    figures = compare(kind, line, model, coils, seed, variant).figures
    if kind == "hsm":
        perfect = perfect_rmse(line, coils, seed, variant)
        figures |= {
            "perfect_rmse": perfect,
            "perfect_improvement": _improvement(perfect, figures["baseline_rmse"]),
        }
    return figures


def live(line: Line) -> Line:
    return line.model_copy(update={"mode": "live", "simulated": True})


def shipped_line(kind: str) -> Line:
    return live(load_line(shipped_folder("configs") / f"{kind}.yaml"))


def from_bundle(path: Path, line: Line) -> Model:
    from millside.bundle import load_bundle

    bundle = load_bundle(path, line.trusted_keys)
    check_fit(line, bundle.card)
    return Model(bundle.card, lambda row: float(bundle.predict(np.array([row]))[0]))


def trained(history: Path, line: Line, model: str = "lightgbm") -> tuple[Line, Model]:
    """What `millside train` makes of a history file: the line with its formula refitted, and the model."""
    from millside_compile.training.options import Options
    from millside_compile.training.train import train

    result = train(history, None, line=line, options=Options(model=model, page=False))
    return result.line or line, Model(result.card, lambda row: float(result.predict(np.array([row]))[0]))


def trained_apart(
    kind: str, line: Line, seed: int, variant: Variant = ORDINARY, model: str = "lightgbm"
) -> tuple[Line, Model]:
    """Trained on a history that shares no coil with any seed's closed loop."""
    with tempfile.TemporaryDirectory() as folder:
        history = Path(folder, "history.csv")
        write_history(make_plant(kind, f"history {seed}", variant), PAPER_ROWS[kind], history)
        return trained(history, line, model)


def compare(
    kind: str, line: Line, model: Model | None, coils: int, seed: int, variant: Variant = ORDINARY
) -> Comparison:
    twin, latches = make_plant(kind, seed, variant), list[dict[str, Any]]()

    def keep(record: Record) -> None:
        if isinstance(record, Switch) and record.on:
            latches.append({"coil": loop.sequence, "latch": record.name, "why": record.why})

    loop = Loop(make_plant(kind, seed, variant), line, model, keep)
    score = _MillScore() if kind == "hsm" else _HeaterScore()
    sources, reasons = Counter[str](), Counter[str]()
    for turn in loop.run(coils):
        twin.next_coil()
        score.add(turn, twin.finish())
        sources[turn.decision.source] += 1
        reasons.update(finding.reason for finding in turn.decision.findings)
    rmse, baseline = _rms(score.errors), _rms(score.baseline_errors)
    figures = {
        "origin": "simulated",
        "plant": kind,
        "seed": seed,
        "coils": coils,
        "unit": line.predicted_unit,
    }
    figures |= {"rmse": rmse, "baseline_rmse": baseline, "improvement": _improvement(rmse, baseline)}
    figures |= score.figures()
    figures |= {"outside_range": reasons[Fault.INPUT_UNTRAINED.key] / coils}
    figures |= {"sources": dict(sources), "reasons": dict(reasons), "latches": latches}
    return Comparison(figures, score.errors, score.baseline_errors)


def perfect_rmse(line: Line, coils: int, seed: int, variant: Variant = ORDINARY) -> float | None:
    """The same law and limits, with a predictor that knows everything but the gauge's noise."""
    plant = FinishingMill(seed, variant)
    oracle = Model(Card(model="perfect", inputs=(), form="error"), lambda _: plant.hidden_error_um())
    unchecked = line.model_copy(update={"setpoint": line.setpoint.model_copy(update={"formula": None})})
    errors = [turn.result.truth["error"] for turn in Loop(plant, unchecked, oracle).run(coils)]
    return _rms([error for error in errors if not math.isnan(error)])


class _MillScore:
    def __init__(self) -> None:
        self.errors: list[float] = []
        self.baseline_errors: list[float] = []
        self.violations = self.trimmed = 0

    def add(self, turn: Turn, alone: Result) -> None:
        self.violations += int(turn.result.truth["violation"])
        self.trimmed += bool(turn.decision.valid and turn.decision.trim and any(turn.decision.trim.trim))
        if not math.isnan(alone.truth["error"]):
            self.errors.append(turn.result.truth["error"])
            self.baseline_errors.append(alone.truth["error"])

    def figures(self) -> dict[str, Any]:
        return {"violations": self.violations, "trimmed": self.trimmed}


class _HeaterScore:
    def __init__(self) -> None:
        self.errors: list[float] = []
        self.baseline_errors: list[float] = []
        self.counts = Counter({"violations": 0, "outside_iron_window": 0, "baseline_outside_iron_window": 0})

    def add(self, turn: Turn, alone: Result) -> None:
        setpoint, formula = turn.decision.setpoint, turn.decision.formula
        self.counts["outside_iron_window"] += int(turn.result.truth["violation"])
        self.counts["baseline_outside_iron_window"] += int(alone.truth["violation"])
        if isinstance(setpoint, float):
            self.counts["violations"] += not LIMITS_C[0] <= setpoint <= LIMITS_C[1]
            if alone.values["good"] and formula is not None:
                self.errors.append(setpoint - alone.values["measured"])
                self.baseline_errors.append(formula - alone.values["measured"])

    def figures(self) -> dict[str, Any]:
        return {**self.counts, "within_10": fmean(abs(e) <= 10 for e in self.errors) if self.errors else None}


def _rms(errors: list[float]) -> float | None:
    return rms(errors) if errors else None


def _improvement(rmse: float | None, baseline: float | None) -> float | None:
    return 1 - rmse / baseline if rmse is not None and baseline else None
