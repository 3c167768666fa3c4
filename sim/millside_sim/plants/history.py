"""The history that a simulated plant's Level 2 would export: one row a coil, with no agent at work."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from millside.system.clock import iso
from millside.system.csvfile import write_csv
from millside_sim.plants.cgl import GalvannealingLine
from millside_sim.plants.hsm import FinishingMill
from millside_sim.plants.plant import ORDINARY, Plant, Value, Variant

PAPER_ROWS = {"hsm": 4789, "cgl": 18320}


def make_plant(kind: str, seed: int | str = 0, variant: Variant = ORDINARY) -> Plant:
    return FinishingMill(seed, variant) if kind == "hsm" else GalvannealingLine(seed, variant)


def history_rows(plant: Plant, coils: int) -> Iterator[dict[str, Value]]:
    for _ in range(coils):
        order = plant.next_coil()
        head: dict[str, Value] = {"origin": "simulated", "coil_id": order.coil_id, "time": iso(order.time)}
        yield head | order.values | plant.finish().columns


def write_history(plant: Plant, coils: int, out: Path) -> None:
    rows = history_rows(plant, coils)
    first = next(rows)
    write_csv(out, list(first), (row.values() for row in chain([first], rows)))
