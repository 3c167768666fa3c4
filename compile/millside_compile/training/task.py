"""A dataset under one split, cleaned and encoded: all that a learner may see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.features.inputs import Flags, Floats, Indexes, describe_inputs, encode
from millside_compile.features.readings import absurd, dead, lifeless
from millside_compile.papers.cleaning import clean
from millside_compile.scores import clearly_better
from millside_compile.tables import Table
from millside_compile.training.dataset import MIN_ROWS, Dataset
from millside_compile.training.options import Options
from millside_compile.training.regression import linear_answers
from millside_compile.training.splits import Split, make_split

IF_REAL = "If they are real, give it a `range` in the line file that holds them and does not start at 0."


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
    if len(split.train) < MIN_ROWS / 2:
        raise MillsideError(
            f"only {len(split.train)} rows come before the last {dataset.group}, which is held out"
        )
    notes: list[str] = []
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
    found, suspects = {}, {}
    for name in (name for name in dataset.names if table.require(name).dtype.kind == "f"):
        values, rules = table.require(name), line.inputs.get(name) if line else None
        found[name] = absurd(values)
        if not (rules and rules.range and rules.range[0]):  # else its `range` has judged a dead sensor's 0
            found[name] |= dead(name, values)
            suspects[name] = lifeless(name, np.where(found[name], np.nan, values))
    low, high = line.law.limits if line else (-np.inf, np.inf)
    found[dataset.target] = absurd(table.require(dataset.target)) | (y < low) | (y > high)
    y = np.where(np.any(list(found.values()), axis=0), np.nan, y)
    suspects = {name: apart for name, apart in suspects.items() if apart.any()}
    witnesses = [name for name in dataset.names if name not in suspects]  # gauges may fail together
    for name, apart in suspects.items():
        found[name] |= apart & _are_dead(table, y, name, apart, witnesses)
    return found


def _are_dead(table: Table, y: Floats, name: str, apart: Flags, witnesses: list[str]) -> bool:
    """Lifeless readings are real if the label follows the input into them. In doubt they are dead, unless
    they are most of the history (a steel with none of an alloy) or well clear of 0 (an IF steel's carbon)."""
    specs, sound = describe_inputs(table, [name, *witnesses]), np.flatnonzero(~apart & ~np.isnan(y))
    with_it, without = (linear_answers(encode(table, own), own, y, sound) - y for own in (specs, specs[1:]))
    follows = clearly_better(with_it[sound], without[sound])
    least, least_sound = (np.nanmin(abs(table.require(name)[rows])) for rows in (apart, ~apart))
    if apart.mean() > 0.5 or least_sound / 20 < least < least_sound:
        return follows and clearly_better(without[apart], with_it[apart])
    return not (follows and clearly_better(with_it[apart], without[apart]))


def _without_faults(dataset: Dataset, split: Split, notes: list[str]) -> Split:
    """They would widen the training range, and one 9999 would bend the whole model."""
    faults = {name: rows for name, rows in _faults(dataset, split.train).items() if rows.any()}
    for name, rows in faults.items():
        values = dataset.table.require(name)[split.train]
        said = f"{name} is out of bounds in {rows.sum()} rows, such as {values[rows][0]:g}."
        cure = "" if name == dataset.target or absurd(values)[rows].all() else f" {IF_REAL}"
        notes.append(f"{said} They are not learned.{cure}")
    return split.without(np.concatenate([split.train[:0], *(split.train[rows] for rows in faults.values())]))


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
