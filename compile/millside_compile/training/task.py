"""A dataset under one split, cleaned and encoded: all that a learner may see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, Indexes, absurd, dead, describe_inputs, encode
from millside_compile.papers.cleaning import clean
from millside_compile.scores import clearly_better
from millside_compile.tables import Table
from millside_compile.training.dataset import MIN_ROWS, Dataset
from millside_compile.training.options import Options
from millside_compile.training.regression import linear_answers
from millside_compile.training.splits import Split, make_split


@dataclass
class Task:
    dataset: Dataset
    options: Options
    split: Split
    inputs: tuple[CardInput, ...]
    x: Floats  # every row of the dataset
    y: Floats
    uncleaned: Indexes  # the training rows before `--clean`
    notes: list[str]

    @property
    def categories(self) -> dict[int, int]:
        return {at: len(spec.categories) for at, spec in enumerate(self.inputs) if spec.categories}

    @cached_property
    def test_faults(self) -> dict[str, Flags]:
        return {name: rows[self.split.test] for name, rows in _faults(self.dataset, slice(None)).items()}


def prepare(dataset: Dataset, split_name: str, options: Options) -> Task:
    y = dataset.measured - dataset.offset
    split = make_split(split_name, y, dataset.groups, options.seed)
    notes: list[str] = []
    if len(split.train) < MIN_ROWS / 2:
        raise MillsideError(
            f"only {len(split.train)} rows come before the last {dataset.group}, which is held out"
        )
    split = _without_faults(dataset, split, notes)
    inputs, uncleaned = _known_inputs(dataset, split, dataset.names, notes), split.train
    if options.clean:
        x = encode(dataset.table.take(split.train), inputs)
        kept, names = clean(x, y[split.train], inputs, dataset.target, options.clean, notes)
        split = split.without(np.delete(split.train, kept))
        inputs = _known_inputs(dataset, split, names, notes)
    if np.ptp(dataset.measured[split.train]) == 0:
        raise MillsideError(f"{dataset.target} is the same in every training row: there is nothing to learn")
    return Task(dataset, options, split, inputs, encode(dataset.table, inputs), y, uncleaned, notes)


def _faults(dataset: Dataset, rows: Indexes | slice) -> dict[str, Flags]:
    """Of these rows, those with a value that is far from the others', for each quantity and the label."""
    table, line, y = dataset.table.take(rows), dataset.line, (dataset.measured - dataset.aim)[rows]
    found = {}
    for name in (name for name in dataset.names if table.require(name).dtype.kind == "f"):
        values, rules = table.require(name), line.inputs.get(name) if line else None
        found[name] = absurd(values)
        if not (rules and rules.range and rules.range[0]):  # else its `range` has judged a dead sensor's 0
            apart = dead(name, values, many=True)
            are_dead = apart.any() and _misleads(table, dataset.names, y, name, apart)
            found[name] |= dead(name, values) | (apart & are_dead)
    low, high = line.law.limits if line else (-np.inf, np.inf)
    return found | {dataset.target: absurd(table.require(dataset.target)) | (y < low) | (y > high)}


def _misleads(table: Table, names: list[str], y: Floats, name: str, apart: Flags) -> bool:
    """Many zeros may be real. They are dead if the label follows the input only in the other rows."""
    specs, sound = describe_inputs(table, names), np.flatnonzero(~apart)
    choices = specs, tuple(spec for spec in specs if spec.name != name)
    with_it, without = (linear_answers(encode(table, each), each, y, sound) - y for each in choices)
    return clearly_better(with_it[sound], without[sound]) and clearly_better(without[apart], with_it[apart])


def _without_faults(dataset: Dataset, split: Split, notes: list[str]) -> Split:
    """They would widen the training range, and one 9999 would bend the whole model."""
    faults = {name: split.train[rows] for name, rows in _faults(dataset, split.train).items() if rows.any()}
    for name, rows in faults.items():
        example = dataset.table.require(name)[rows[0]]
        notes.append(
            f"{name} is out of bounds in {len(rows)} rows, such as {example:g}. They are not learned."
        )
    return split.without(np.concatenate([split.train[:0], *faults.values()]))


def _known_inputs(
    dataset: Dataset, split: Split, names: list[str], notes: list[str]
) -> tuple[CardInput, ...]:
    inputs = describe_inputs(dataset.table.take(split.train), names)
    empty = [spec.name for spec in inputs if spec.low is None and not spec.categories]
    if len(empty) == len(inputs):
        raise MillsideError("no input has a value in the training rows")
    if empty:
        notes.append(f"Not an input (empty in the training rows): {', '.join(empty)}.")
    return tuple(spec for spec in inputs if spec.name not in empty)
