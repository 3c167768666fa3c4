"""A dataset under one split, cleaned and encoded: all that a learner may see."""

from dataclasses import dataclass

import numpy as np

from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.features.inputs import Floats, Indexes, absurd, dead, describe_inputs, encode, numbers
from millside_compile.papers.cleaning import clean
from millside_compile.training.dataset import MIN_ROWS, Dataset
from millside_compile.training.options import Options
from millside_compile.training.splits import Split, make_split


@dataclass
class Task:
    dataset: Dataset
    split: Split
    inputs: tuple[CardInput, ...]
    x: Floats  # every row of the dataset
    y: Floats
    uncleaned: Indexes  # the training rows before `--clean`
    notes: list[str]

    @property
    def categories(self) -> dict[int, int]:
        return {at: len(spec.categories) for at, spec in enumerate(self.inputs) if spec.categories}


def prepare(dataset: Dataset, split_name: str, options: Options) -> Task:
    y = dataset.measured - dataset.offset
    split = make_split(split_name, y, dataset.groups, options.seed)
    notes: list[str] = []
    if len(split.train) < MIN_ROWS / 2:
        raise MillsideError(
            f"only {len(split.train)} rows come before the last {dataset.group}, which is held out"
        )
    split = _without_wild_labels(dataset, split, notes)
    split = _without_faulty_values(dataset, split, notes)
    inputs, uncleaned = _known_inputs(dataset, split, dataset.names, notes), split.train
    if options.clean:
        names = [spec.name for spec in inputs]
        text = [at for at, spec in enumerate(inputs) if spec.categories]
        x = encode(dataset.table.take(split.train), inputs)
        cleaned = clean(x, y[split.train], [*names, dataset.target], text, options.clean)
        split = split.without(np.delete(split.train, cleaned.rows))
        notes += cleaned.notes
        inputs = _known_inputs(dataset, split, [names[at] for at in cleaned.columns], notes)
    if np.ptp(dataset.measured[split.train]) == 0:
        raise MillsideError(f"{dataset.target} is the same in every training row: there is nothing to learn")
    return Task(dataset, split, inputs, encode(dataset.table, inputs), y, uncleaned, notes)


def _without_wild_labels(dataset: Dataset, split: Split, notes: list[str]) -> Split:
    """The agent would refuse such an answer, and one 9999 would bend the whole model."""
    if dataset.line is None:
        return split
    low, high = dataset.line.law.limits
    wild = split.train[dataset.outside_limits[split.train]]
    said = f"{len(wild)} training rows have a {dataset.target} outside setpoint.limits ({low:g} to {high:g})"
    if len(wild) > len(split.train) / 2:
        raise MillsideError(f"{said}: is it the right column, in the right unit?")
    if len(wild):
        notes.append(f"{said} and are not learned from.")
    return split.without(wild)


def _without_faulty_values(dataset: Dataset, split: Split, notes: list[str]) -> Split:
    """They would widen the training range, and bend the formula."""
    table, rules = dataset.table, dataset.line.inputs if dataset.line else {}
    bounded = {name for name in rules if (span := rules[name].range) and span[0]}  # the range has judged
    rows, shown = np.zeros(len(split.train), bool), []
    for name in (name for name in [*dataset.names, dataset.target] if table.require(name).dtype.kind == "f"):
        values = numbers(table, name)[split.train]
        faulty = absurd(values)
        if name not in (dataset.target, *bounded):
            faulty |= dead(name, values)
        rows |= faulty
        shown += [f"{name} {value:g}" for value in values[faulty][:1]]
    if shown:
        listed = ", ".join(shown)
        notes.append(f"{rows.sum()} training rows are far from all others, and are not learned ({listed}).")
    return split.without(split.train[rows])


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
