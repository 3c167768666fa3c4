"""A dataset under one split, cleaned and encoded: all that a learner may see."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from millside.core.model_card import CardInput
from millside.errors import MillsideError
from millside_compile.features.inputs import (
    Flags,
    Floats,
    Indexes,
    describe_inputs,
    encode,
    numbers,
)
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

    @cached_property
    def test_faults(self) -> dict[str, Flags]:
        return {name: rows[self.split.test] for name, rows in self.dataset.faults(slice(None)).items()}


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


def _without_faults(dataset: Dataset, split: Split, notes: list[str]) -> Split:
    """They would widen the training range, and one 9999 would bend the whole model."""
    if (wild := dataset.outside_limits[split.train].sum()) > len(split.train) / 2:
        raise MillsideError(
            f"{wild} training rows have a {dataset.target} outside setpoint.limits: is it the right column, "
            "in the right unit?"
        )
    faults = {name: split.train[rows] for name, rows in dataset.faults(split.train).items() if rows.any()}
    for name, rows in faults.items():
        example = numbers(dataset.table, name)[rows[0]]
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
