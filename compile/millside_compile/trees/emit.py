"""Packs the kernel's tables and writes its header. kernel.c explains the layout."""

from pathlib import Path

import numpy as np
import treelite

from millside.errors import MillsideError
from millside_compile.trees.flatten import Array, Forest
from millside_compile.trees.lower import BYTE, Slot

LANES = 64
MAX_TURN_ROWS = 1024  # each costs a bit for every split of the model
RANKS_BYTES = 262_144  # the most for one block of rows. They are on the stack
SLOT = np.dtype(
    [("zero", "f8"), *((name, "u4") for name in ("input", "edge", "count", "missing", "turn"))], align=True
)
RESPONSES = {
    "identity": "x",
    "exponential": "exp(x)",
    "signed_square": "x * __builtin_fabs(x)",
    "sigmoid": "1 / (1 + exp(-x))",
}


def emit(
    folder: Path, model: treelite.Model, forest: Forest, numerical: list[Slot], categorical: list[Slot]
) -> None:
    slot_table, edges = _slots(numerical, categorical)
    nodes, sets = _nodes(forest, numerical, categorical)
    group_steps, steps, turns = _sweep(forest, numerical, categorical)
    tables = {"slots": slot_table, "edges": edges, "nodes": nodes, "sets": sets, "leaves": forest.leaves}
    tables |= {"steps": steps, "turns": turns, "group_steps": group_steps.astype("u4")}
    for name, places in (("starts", forest.starts), ("roots", forest.roots)):
        tables[name] = np.pad(places, (0, LANES), "edge").astype("u4")
    for name, table in tables.items():
        table.tofile(folder / name)
    (folder / "model.h").write_text(_header(model, tables, numerical + categorical, len(numerical)))


def _header(model: treelite.Model, tables: dict[str, Array], slots: list[Slot], numerical: int) -> str:
    field = model.get_header_accessor().get_field
    response = str(field("postprocessor"))
    if response not in RESPONSES:
        raise MillsideError(f"the model's objective ends in {response}, which is not one of regression")
    divisor = model.num_tree if field("average_tree_output")[0] else 1
    rank = np.min_scalar_type(max(slot.ranks for slot in slots) - 1)
    names = {f"{name}_t": f"{tables['nodes'][name].dtype}_t" for name in ("cut", "slot", "skip")}
    names["rank_t"] = f"{rank}_t"
    names["leaf_t"] = "float" if tables["leaves"].dtype == np.float32 else "double"
    constants = {
        "INPUTS": model.num_feature,
        "TREES": model.num_tree,
        "BASE": (float(field("base_scores")[0]) * divisor).hex(),
        "DIVISOR": divisor,
        "RESPONSE": RESPONSES[response],
        "SLOTS": len(slots),
        "NUMERICAL": numerical,
        "SEARCH_LEVELS": max(len(slot.edges) for slot in slots).bit_length(),
        "STEPS": len(tables["steps"]),
        "BLOCK": max(1, RANKS_BYTES // (max(len(slots), BYTE) * rank.itemsize)),
    }
    header = [f"typedef {kind} {name};\n" for name, kind in names.items()]
    header += [f"#define {name} ({value})\n" for name, value in constants.items()]
    return "".join(header)


def _slots(numerical: list[Slot], categorical: list[Slot]) -> tuple[Array, Array]:
    rows, edge, turn = [], 0, 0
    for number, slot in enumerate(numerical + categorical):
        rows.append((slot.zero, slot.input, edge, len(slot.edges), slot.missing, turn))
        edge += len(slot.edges) + 1
        turn += slot.ranks if number >= len(numerical) else 0
    table = np.zeros(len(rows), SLOT)  # zeros in the padding too, so that a build can be repeated exactly
    table[:] = rows
    return table, np.concatenate([np.append(slot.edges, np.inf) for slot in numerical + categorical])


def _nodes(forest: Forest, numerical: list[Slot], categorical: list[Slot]) -> tuple[Array, Array]:
    """The nodes, with each field as narrow as this model allows, and the sets."""
    never = max(BYTE - 1, *(len(slot.edges) for slot in numerical))
    cut, number = np.full(len(forest.leaves), never), np.zeros(len(forest.leaves), int)
    for index, slot in enumerate(numerical + categorical):
        number[slot.splits] = index
    for slot in numerical:
        cut[slot.splits] = slot.tests
    sets = [np.arange(2 * never + 1) > never]
    if categorical:
        cut = never - cut
    for slot in categorical:
        cut[slot.splits] = sum(map(len, sets)) + np.arange(0, slot.tests.size, slot.ranks)
        sets.append(slot.tests.ravel())
    layout = [
        ("cut", np.min_scalar_type(cut.max())),
        ("slot", np.min_scalar_type(number.max())),
        ("skip", np.min_scalar_type(-1 - abs(forest.skip).max()), 2),
    ]
    nodes = np.zeros(len(cut), np.dtype(layout, align=True))
    nodes["cut"], nodes["slot"], nodes["skip"] = cut, number, forest.skip
    return nodes, np.packbits(np.concatenate([*sets, np.zeros(32, bool)]), bitorder="little")


def _sweep(forest: Forest, numerical: list[Slot], categorical: list[Slot]) -> tuple[Array, ...]:
    """Where each group's steps begin, the steps, and the categorical turns."""
    sizes = np.diff(forest.starts)
    turn_rows = sum(slot.ranks for slot in categorical)
    fits = len(numerical) <= BYTE and turn_rows <= MAX_TURN_ROWS
    fits &= all(slot.ranks <= BYTE for slot in numerical + categorical)
    largest = np.maximum.reduceat(sizes, np.arange(0, len(sizes), LANES))
    counts = np.where(fits & (largest <= BYTE), largest - 1, 0)
    group_steps = np.cumsum([0, *counts])

    tree = np.repeat(np.arange(len(sizes)), sizes)
    k = np.arange(len(tree)) - forest.starts[tree]
    swept = k < counts[tree // LANES]
    step, lane = group_steps[tree // LANES] + k, tree % LANES
    steps = np.zeros((group_steps[-1], 3, LANES), np.uint8)
    steps[:, 1] = BYTE - 1  # no rank is above this cut
    for index, slot in enumerate(numerical if fits else ()):
        splits = slot.splits[swept[slot.splits]]
        steps[step[splits], 0, lane[splits]] = index
        steps[step[splits], 1, lane[splits]] = slot.tests[swept[slot.splits]]
    steps[step[swept], 2, lane[swept]] = (forest.first - forest.starts[tree])[swept]

    turns = [np.zeros((slot.ranks, len(steps)), np.uint64) for slot in categorical]
    for table, slot in zip(turns, categorical, strict=True):
        splits, right = slot.splits[swept[slot.splits]], slot.tests[swept[slot.splits]]
        bits = right.astype(np.uint64) << lane[splits, None].astype(np.uint64)
        np.bitwise_or.at(table.T, step[splits], bits)
    return group_steps, steps, np.concatenate([np.zeros((0, len(steps)), np.uint64), *turns])
