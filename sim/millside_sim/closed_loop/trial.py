"""Does the agent make better steel? One seed of a plant with the agent, against the same seed without."""

import math
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from millside.core.authority import ACCEPTED
from millside.core.faults import Fault
from millside.core.fit import check_fit
from millside.core.line import Line
from millside.core.model_card import Card
from millside.core.records import Record, Switch
from millside.core.scores import rms
from millside.core.settling import settle
from millside.core.trust import SHIFT_ALARMS
from millside.errors import MillsideError
from millside.linefile import load_line
from millside.system.files import shipped_folder
from millside_sim.closed_loop.loop import Loop, Model, Turn
from millside_sim.plants.cgl.control import LIMITS_C
from millside_sim.plants.history import PAPER_ROWS, make_plant, write_history
from millside_sim.plants.hsm import FinishingMill
from millside_sim.plants.hsm.physics import STANDS
from millside_sim.plants.plant import ORDINARY, Result, Variant

UNITS = {"hsm": "µm", "cgl": "% iron"}
SETTLED_COILS = 50  # so many good coils in a row show that a drift has been absorbed


@dataclass(frozen=True)
class Comparison:
    figures: dict[str, Any]
    # Each coil's distance from its target crown or iron, with and without the agent. NaN where it has none.
    errors: list[float]
    baseline_errors: list[float]
    readings: list[float]  # of a heater's gauge


def run_trial(
    kind: str, coils: int, seed: int, variant: Variant, config: Path | None, bundle: Path | None
) -> dict[str, Any]:
    line = live(load_line(config)) if config else shipped_line(kind)
    tags = make_plant(kind, seed, variant).next_coil().values
    if foreign := [name for name in line.inputs if name not in tags]:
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
    from millside.bundle.runtime import load_without_root

    bundle = load_without_root(path, line.trusted_keys)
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
        before_the_drift = replace(variant, drift=0.0)
        write_history(make_plant(kind, f"history {seed}", before_the_drift), PAPER_ROWS[kind], history)
        return trained(history, line, model)


def compare(
    kind: str,
    line: Line,
    model: Model | None,
    coils: int,
    seed: int,
    variant: Variant = ORDINARY,
    accept_after: int | None = None,
) -> Comparison:
    """With `accept_after`, an engineer accepts each shift so many coils after its alarm."""
    twin, latches = make_plant(kind, seed, variant), list[dict[str, Any]]()
    turns, alone, accepted, waited = [], [], [], 0

    def keep(record: Record) -> None:
        if isinstance(record, Switch) and record.on and record.name != ACCEPTED:
            latches.append({"coil": loop.sequence, "latch": record.name, "why": record.why})

    loop = Loop(make_plant(kind, seed, variant), line, model, keep)
    for turn in loop.run(coils):
        turns.append(turn)
        waited = waited + 1 if any(alarm.key in loop.state.switches for alarm in SHIFT_ALARMS) else 0
        if waited == accept_after:
            accepted.append(loop.sequence)
            for switch in settle(loop.state, ACCEPTED, "engineer", "simulated"):
                loop.note(switch)
        twin.next_coil()
        alone.append(twin.finish())
    errors = [turn.result.truth["error"] for turn in turns]
    baseline_errors = [result.truth["error"] for result in alone]
    rmse, baseline = _rms(errors), _rms(baseline_errors)
    sources = Counter(turn.decision.source for turn in turns)
    reasons = Counter(finding.reason for turn in turns for finding in turn.decision.findings)
    figures = {"origin": "simulated", "plant": kind, "seed": seed, "coils": coils, "unit": UNITS[kind]}
    figures |= {"rmse": rmse, "baseline_rmse": baseline, "improvement": _improvement(rmse, baseline)}
    figures |= _mill_figures(turns) if kind == "hsm" else _heater_figures(turns, alone, variant)
    figures |= {"outside_range": reasons[Fault.INPUT_UNTRAINED.key] / coils}
    figures |= {"sources": dict(sources), "reasons": dict(reasons), "latches": latches, "accepted": accepted}
    readings = [turn.result.values.get("quality", math.nan) for turn in turns]
    return Comparison(figures, errors, baseline_errors, readings)


def perfect_rmse(line: Line, coils: int, seed: int, variant: Variant = ORDINARY) -> float | None:
    """The same law and limits, with a predictor that knows everything but the gauge's noise."""
    plant = FinishingMill(seed, variant)
    oracle = Model(Card(model="perfect", inputs=(), form="error"), lambda _: plant.hidden_error_um())
    law = line.law.model_copy(update={"formula": None})
    rules = line.model.model_copy(update={"max_correction": 0})
    unchecked = line.model_copy(update={"setpoint": law, "model": rules})
    return _rms([turn.result.truth["error"] for turn in Loop(plant, unchecked, oracle).run(coils)])


def _mill_figures(turns: list[Turn]) -> dict[str, Any]:
    trims = [turn.decision.trim.trim for turn in turns if turn.decision.valid and turn.decision.trim]
    return {"violations": _violations([turn.result for turn in turns]), "trimmed": sum(map(any, trims))}


def _heater_figures(turns: list[Turn], alone: list[Result], variant: Variant) -> dict[str, Any]:
    results, low, high = [turn.result for turn in turns], *LIMITS_C
    setpoints = [(turn.decision.setpoint, twin.values) for turn, twin in zip(turns, alone, strict=True)]
    given = [(setpoint, own) for setpoint, own in setpoints if isinstance(setpoint, float)]
    close = [abs(setpoint - own["measured"]) <= 10 for setpoint, own in given if own["good"]]
    figures = {
        "violations": sum(not low <= setpoint <= high for setpoint, _ in given),
        "outside_iron_window": _violations(results),
        "baseline_outside_iron_window": _violations(alone),
        # Such as a crawling coil, which the operators set with or without the agent.
        "outside_with_no_setpoint": _violations([turn.result for turn in turns if not turn.decision.valid]),
        "within_10": fmean(close) if close else None,
    }
    if variant.drift:
        figures["back_inside_after"] = _back_inside_after(results[variant.drift_after :])
    return figures


def _violations(results: list[Result]) -> int:
    return sum(bool(result.truth["violation"]) for result in results)


def _back_inside_after(results: list[Result]) -> int | None:
    """How many coils pass before the iron stays inside its window. None if it never does."""
    start, good = 0, 0
    for number, result in enumerate(results, 1):
        if result.truth["violation"]:
            start, good = number, 0
        elif not math.isnan(result.truth["error"]):
            good += 1
        if good == SETTLED_COILS:
            return start
    return None


def _rms(errors: list[float]) -> float | None:
    known = [error for error in errors if not math.isnan(error)]
    return rms(known) if known else None


def _improvement(rmse: float | None, baseline: float | None) -> float | None:
    return 1 - rmse / baseline if rmse is not None and baseline else None
