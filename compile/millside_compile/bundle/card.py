"""The card of a user's own model, from what its file states and from its training rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from millside.config.plc import MAX_INPUTS
from millside.core.line import Line
from millside.core.model_card import Card, CardInput
from millside.errors import MillsideError
from millside.text import category_text, find_name
from millside_compile.bundle.files import Trained
from millside_compile.bundle.inputs import Note, Predict, find_inputs, read_rows, renamed, some
from millside_compile.errors import naming
from millside_compile.features.inputs import (
    describe_inputs,
    distinct,
    encode,
    is_simulated,
    numbers,
    spread,
)
from millside_compile.features.readings import dead, lifeless
from millside_compile.tables.table import Column, Table
from millside_compile.trees.load import TreeModel

SAMPLE_ROWS = 2000


def describe_model(
    file: Path,
    trees: TreeModel | None,
    names: Sequence[str],
    listed: Mapping[str, Sequence[str]],
    data: Sequence[Path],
    line: Line | None,
    note: Note,
) -> Trained:
    """What a train folder would say of it. A file that holds no `trees` is ONNX."""
    framework = trees.framework if trees else "onnx"
    stated, predict = (trees.inputs, trees.predict) if trees else _open_onnx(file, len(names))
    for remark in trees.notes if trees else ():
        note(remark)
    inputs = _named(stated, names, listed, line)
    if not data:
        if framework != "lightgbm":
            raise MillsideError("this kind of model file holds no ranges: give its training rows with --data")
        _check_units(inputs, line)
        card = Card(model=framework, inputs=tuple(inputs))
        return Trained(file, card, 0.0, np.zeros((0, len(inputs))), np.zeros(0))
    table, inputs = find_inputs(read_rows(data, inputs, line), inputs, line, predict, note)
    _check_units(inputs, line)
    for at, used in trees.unnamed.items() if trees else ():
        _check_codes(inputs[at], used, table.require(inputs[at].name))
    sample = encode(table.take(spread(table.rows, SAMPLE_ROWS)), inputs)
    for spec, codes in zip(inputs, sample.T, strict=True):
        if spec.categories and np.isnan(codes).all():
            raise MillsideError(f"column {spec.name!r} holds none of its categories: {some(spec.categories)}")
    described = tuple(_with_range(spec, table, note) for spec in inputs)
    card = Card(model=framework, inputs=described, origin="simulated" if is_simulated(table) else "unknown")
    # The answers' spread stands in for the labels'. It is smaller, which makes the gate stricter.
    answers = np.ravel(predict(sample)).astype(float)
    finite = answers[np.isfinite(answers)]
    return Trained(file, card, float(finite.std()) if len(finite) else 0.0, sample, answers)


def _open_onnx(file: Path, names: int) -> tuple[list[CardInput], Predict]:
    from millside_compile.quantise.source import load_source

    with naming(file):
        source = load_source(file, names)
    return [CardInput(name=f"f{i}") for i in range(source.inputs)], naming(file)(source.predict)


def _named(
    stated: Sequence[CardInput], names: Sequence[str], listed: Mapping[str, Sequence[str]], line: Line | None
) -> list[CardInput]:
    """The inputs that a model file states, with the `names` and the categories that the user has `listed`."""
    if len(stated) > MAX_INPUTS:
        raise MillsideError(f"the model has {len(stated):,} inputs, and the limit is {MAX_INPUTS:,}")
    if names and len(names) != len(stated):
        raise MillsideError(f"--inputs names {len(names)} inputs, and the model has {len(stated)}")
    names = names or [spec.name for spec in stated]
    if line:  # the agent knows an input by its name in the line file, where the model may have its column's
        known = {name: name for name in line.derived_inputs}
        for name, tag in line.inputs.items():
            known |= {tag.column or name: name, name: name}
        names = [known.get(find_name(name, known) or "", name) for name in names]
    specs = {spec.name: spec for spec in renamed(stated, names)}
    for given, categories in listed.items():
        found = find_name(given, specs)
        if found is None or specs[found].categories:
            open_ones = [spec.name for spec in specs.values() if not spec.categories]
            raise MillsideError(f"--categories names {given!r}, which is not one of {some(open_ones)}")
        specs[found] = CardInput(name=found, categories=tuple(categories))
    return [_with_plain_categories(spec) if spec.categories else spec for spec in specs.values()]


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


def _check_units(inputs: list[CardInput], line: Line | None) -> None:
    mapped = line.inputs if line else {}
    converted = [name for name, rules in mapped.items() if rules.column_scale not in (None, 1)]
    if scaled := [spec.name for spec in inputs if spec.name in converted]:
        raise MillsideError(
            f"the history has {some(scaled)} in another unit than the agent, and nothing says which of "
            "them this model takes. Train it on engineering values, and compile it without `column_scale`"
        )


def _with_range(stated: CardInput, table: Table, note: Note) -> CardInput:
    """The data may be only a part of the training rows, so a file's range counts, less dead readings."""
    if stated.categories is not None:
        return stated
    values = numbers(table, stated.name)
    faulty, suspect = dead(stated.name, values), lifeless(stated.name, values)
    if suspect.mean() < 0.5:  # no label is at hand to confirm them
        faulty |= suspect
    [seen] = describe_inputs(Table({stated.name: values[~faulty]}), [stated.name])
    if faulty.any():
        note(f"{stated.name}: {faulty.sum():,} reading(s) may be a dead sensor's, and do not widen its range")
    elif stated.low is not None:
        whole_range = (seen.low, seen.high) == (stated.low, stated.high)
        return seen if whole_range else stated
    if seen.low is None:
        raise MillsideError(f"column {seen.name!r} holds no numbers, so it gives no training range")
    return seen
