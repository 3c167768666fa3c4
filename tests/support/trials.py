"""Closed-loop steps that tests and benchmarks share."""

import math
import tempfile
from pathlib import Path

from millside.journal.database import Journal
from millside.journal.export import Export
from millside.system.csvfile import write_csv
from millside_sim.closed_loop.loop import Loop
from millside_sim.closed_loop.trial import trained
from millside_sim.plants.history import make_plant


def retrained(kind, line, model, seed, coils):
    """Trained on nothing but the export of the agent's own live running."""
    with tempfile.TemporaryDirectory() as folder, Journal(Path(folder), create=True) as journal:
        plant = make_plant(kind, f"own history {seed}")
        for _ in Loop(plant, line, model, lambda record: journal.append(record, durable=False)).run(coils):
            pass
        table, out = Export(line), Path(folder, "export.csv")
        write_csv(out, table.header, table.rows(journal))
        return trained(out, line)


def with_law(line, **keys):
    return line.model_copy(update={"setpoint": line.law.model_copy(update=keys)})


def with_slope(line, factor):
    quality = line.law.quality
    return with_law(line, quality=quality.model_copy(update={"slope": factor * quality.slope}))


def stopped_at(figures):
    stops = {"trims_harm", "setpoints_harm", "shift_unconfirmed"} | (
        set() if "model" in figures["sources"] else {"formula_off"}
    )
    return next((latch["coil"] for latch in figures["latches"] if latch["latch"] in stops), math.inf)
