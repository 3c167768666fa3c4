"""The card of a user's own model, from what its file states and from its training rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from millside.bundle.engines import Floats
from millside.config.plc import MAX_INPUTS
from millside.core.line import Line
from millside.core.model_card import Card, CardInput
from millside.errors import MillsideError
from millside.text import category_text, find_name
from millside_compile.bundle.inputs import Note, Predict, as_on_line, find_inputs, read_rows, renamed, some
from millside_compile.features.inputs import (
    describe_inputs,
    distinct,
    encode,
    is_simulated,
    numbers,
    spread,
)
from millside_compile.features.readings import dead
from millside_compile.tables.table import Column, Table

SAMPLE_ROWS = 2000


def named(stated: Sequence[CardInput], names: Sequence[str], line: Line | None) -> list[CardInput]:
    """The inputs that a model file states, under the user's `names` if there are any."""
    if len(stated) > MAX_INPUTS:
        raise MillsideError(f"the model has {len(stated):,} inputs, and the limit is {MAX_INPUTS:,}")
    if names and len(names) != len(stated):
        raise MillsideError(f"--inputs names {len(names)} inputs, and the model has {len(stated)}")
    stated = [_with_plain_categories(spec) if spec.categories else spec for spec in stated]
    return as_on_line(renamed(stated, names) if names else stated, line)


def with_listed(inputs: Sequence[CardInput], listed: Mapping[str, Sequence[str]]) -> list[CardInput]:
    """The inputs with the categories that the user lists for them, in the order of their codes."""
    specs = {spec.name: spec for spec in inputs}
    for given, categories in listed.items():
        name = find_name(given, specs)
        if name is None or specs[name].categories:
            open_ones = [spec.name for spec in inputs if not spec.categories]
            raise MillsideError(f"--categories names {given!r}, which is not one of {some(open_ones)}")
        specs[name] = _with_plain_categories(CardInput(name=name, categories=tuple(categories)))
    return list(specs.values())


def _check_codes(spec: CardInput, used: set[int], column: Column) -> None:
    """The trees know a category by its code. From pandas, that is its position in a list that is lost."""
    if spec.categories:
        if unlisted := [value for value in distinct(column)[0] if value and spec.code(value) is None]:
            raise MillsideError(f"--categories lacks {some(unlisted)}, which the data has for {spec.name}")
        if max(used) >= len(spec.categories):
            raise MillsideError(f"the model has at least {max(used) + 1} categories of {spec.name}: list all")
        return
    values = set(column[~np.isnan(column)].tolist()) if column.dtype.kind == "f" else set(column) - {""}
    positions = values == set(range(len(values)))
    no_positions = used <= values and max(used) >= len(values)
    if not positions and not no_positions:
        example = some([category_text(value) for value in sorted(values)])
        raise MillsideError(
            f"{spec.name} is a category, but the model file does not say which code stands for which value "
            "(XGBoost before 3.1 never does). List the values in the order of the training data's "
            f".cat.categories, for example: --categories '{spec.name}={example}'"
        )


def _with_plain_categories(spec: CardInput) -> CardInput:
    """Spelt as a table's cells will be, or category 1.0 would never be found."""
    plain, positions = distinct(np.array(spec.categories, object))
    if len(plain) < len(positions):
        raise MillsideError(
            f"{spec.name} has categories that differ only in case, spaces or a closing .0, which count as "
            "one: merge them and train again"
        )
    return spec.model_copy(update={"categories": tuple(plain)})


def describe_model(
    framework: str,
    inputs: list[CardInput],
    predict: Predict,
    data: Sequence[Path],
    line: Line | None,
    note: Note,
    unnamed: Mapping[int, set[int]],
) -> tuple[Card, Floats]:
    """Also some real rows for the parity gate. `unnamed` has the codes of categories that have no names."""
    if not data:
        if framework != "lightgbm":
            raise MillsideError(
                "this kind of model file holds no training ranges: give its training rows with --data"
            )
        return Card(model=framework, inputs=tuple(inputs)), np.zeros((0, len(inputs)))
    table, inputs = find_inputs(read_rows(data, inputs, line), inputs, line, predict, note)
    for at, used in unnamed.items():
        _check_codes(inputs[at], used, table.require(inputs[at].name))
    sample = encode(table.take(spread(table.rows, SAMPLE_ROWS)), inputs)
    for spec, codes in zip(inputs, sample.T, strict=True):
        if spec.categories and np.isnan(codes).all():
            raise MillsideError(
                f"column {spec.name!r} holds none of the categories that the model file lists for it "
                f"({some(spec.categories)})"
            )
    simulated, described = is_simulated(table), tuple(_with_range(spec, table) for spec in inputs)
    return Card(model=framework, inputs=described, origin="simulated" if simulated else "unknown"), sample


def check_units(card: Card, line: Line | None) -> None:
    mapped = line.inputs if line else {}
    converted = [name for name, rules in mapped.items() if rules.column_scale not in (None, 1)]
    if scaled := [spec.name for spec in card.inputs if spec.name in converted]:
        raise MillsideError(
            f"the history has {some(scaled)} in another unit than the agent, and nothing says which of "
            "them this model takes. Train it on engineering values, and compile it without `column_scale`"
        )


def _with_range(stated: CardInput, table: Table) -> CardInput:
    """The data may be only a part of the training rows, so a file's range counts, less dead readings."""
    if stated.categories is not None:
        return stated
    values = numbers(table, stated.name)
    faulty = dead(stated.name, values)
    [seen] = describe_inputs(Table({stated.name: values[~faulty]}), [stated.name])
    if stated.low is not None and not faulty.any():
        return stated.model_copy(
            update={"steady": seen.steady and (seen.low, seen.high) == (stated.low, stated.high)}
        )
    if seen.low is None:
        raise MillsideError(f"column {seen.name!r} holds no numbers, so it gives no training range")
    return seen
