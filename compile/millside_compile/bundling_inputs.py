"""Matches a model's inputs with a table's columns and a line file's tags."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from millside.bundle.engines import Floats
from millside.core.card import Card, CardInput
from millside.core.errors import MillsideError
from millside.core.fit import derivable
from millside.core.line import Line
from millside_compile.tables import Table, read_table
from millside_compile.tables.table import fold
from millside_compile.training.inputs import describe_inputs, encode

Note = Callable[[str], None]
SAMPLE_ROWS = 2000
NAMELESS = re.compile(r"(Column_|f)\d+")  # what LightGBM and XGBoost call the columns of a bare array
PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")


def read_inputs(
    paths: Sequence[Path], inputs: Sequence[CardInput], line: Line | None, note: Note
) -> tuple[Table, list[str]]:
    """The table, with a line's derived inputs added, and its column for each input."""
    names = [spec.name for spec in inputs]
    # Grade 007 is not the number 7.
    text = [spec.name for spec in inputs if not all(map(PLAIN_NUMBER.fullmatch, spec.categories or ()))]
    text += [tag.column or name for name, tag in (line.plc.inputs.items() if line else ()) if name in text]
    table = read_table(paths, text=text + [name.replace("_", " ") for name in text])
    for remark in table.notes:
        note(remark)
    if table.headerless and len(table.columns) != len(names):
        raise MillsideError(
            f"{paths[0]} has no header and {len(table.columns)} columns, and the model has {len(names)} "
            f"inputs: add a header that names them ({_some(names)})"
        )
    if table.headerless:
        note(f"its columns are taken as the model's inputs, in order: {_some(names)}")
        table = replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
    if line:
        from millside_compile.history import add_derived

        table = add_derived(table, line)
    columns = [spelling(name, table.columns) for name in names]
    if all(map(NAMELESS.fullmatch, names)) and not any(columns):
        return table, _in_order(table, len(names), line, note)
    if missing := [name for name, column in zip(names, columns, strict=True) if column is None]:
        _refuse_missing(table, missing, line)
    return table, [column for column in columns if column]


def spelling(name: str, known: Iterable[str]) -> str | None:
    """The one known name that is `name`, but for case, spaces, and the _ that LightGBM puts for a space."""
    for key in (str, fold, lambda text: fold(text).replace("_", "")):
        if alike := [own for own in known if key(own) == key(name)]:
            return alike[0] if len(alike) == 1 else None
    return None


def _in_order(table: Table, count: int, line: Line | None, note: Note) -> list[str]:
    """A model without names takes the table's numbers, but only if that leaves no choice."""
    columns = [name for name, column in table.columns.items() if column.dtype.kind == "f"]
    if line:
        columns = [name for name in columns if name in line.plc.inputs and line.plc.inputs[name].model]
    if len(columns) != count:
        raise MillsideError(
            f"the model has {count} inputs without names, and the table has {len(columns)} columns that "
            f"could be them ({_some(columns)}): name the inputs in order with `millside compile --inputs A,B,...`"
        )
    note(f"the model's inputs have no names, so these columns are taken in order: {_some(columns)}")
    return columns


def _refuse_missing(table: Table, missing: list[str], line: Line | None) -> None:
    from millside.core.names import DERIVED

    if not line and set(missing) <= DERIVED:
        raise MillsideError(
            f"the table has no {_some(missing)}: give --config LINE.yaml to have them derived"
        )
    if len(missing) == 1:
        table.require(missing[0])  # suggests close matches
    raise MillsideError(f"the table has no column for {_some(missing)}; it has {_some(list(table.columns))}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def renamed(inputs: Sequence[CardInput], names: Sequence[str]) -> list[CardInput]:
    return [spec.model_copy(update={"name": name}) for spec, name in zip(inputs, names, strict=True)]


def describe_model(
    framework: str,
    inputs: Sequence[CardInput],
    names: Sequence[str],
    data: Sequence[Path],
    line: Line | None,
    note: Note,
) -> tuple[Card, Floats]:
    """The card of a user's own model, and some real rows. What the model file states outranks the data."""
    if names and len(names) != len(inputs):
        raise MillsideError(f"--inputs names {len(names)} inputs, and the model has {len(inputs)}")
    if not data and framework != "lightgbm":
        raise MillsideError(
            "this kind of model file holds no training ranges: give its training rows with --data"
        )
    inputs = _as_on_line(renamed(inputs, names) if names else inputs, line)
    _check_distinct(inputs)
    card, sample = Card(model=framework, inputs=tuple(inputs)), np.zeros((0, len(inputs)))
    if data:
        table, columns = read_inputs(data, inputs, line, note)
        inputs = _as_on_line(renamed(inputs, columns), line)
        picks = np.linspace(0, table.rows - 1, min(table.rows, SAMPLE_ROWS)).astype(int)
        sample = encode(table.take(picks), renamed(inputs, columns))
        seen = describe_inputs(table, columns)
        origin = table.find("origin")
        simulated = origin and "simulated" in map(str, table.columns[origin])
        card = Card(
            model=framework,
            inputs=tuple(map(_with_range, inputs, seen)),
            origin="simulated" if simulated else "unknown",
        )
    return card, sample


def _as_on_line(inputs: Sequence[CardInput], line: Line | None) -> list[CardInput]:
    """The agent knows an input by its name in the line file, where the model may have its column's."""
    known = {name: name for name in derivable(line)} if line else {}
    for name, tag in line.plc.inputs.items() if line else ():
        known |= {tag.column or name: name, name: name}
    return renamed(inputs, [known.get(spelling(spec.name, known) or "", spec.name) for spec in inputs])


def _check_distinct(inputs: Sequence[CardInput]) -> None:
    names = [spec.name for spec in inputs]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise MillsideError(f"more than one input is named {_some(twice)}")
    for spec in inputs:
        if any(spec.code(name) != code for code, name in enumerate(spec.categories or ())):
            raise MillsideError(
                f"{spec.name} has categories that differ only in case or spaces, which count as one: "
                "merge them and train again"
            )


def _with_range(stated: CardInput, seen: CardInput) -> CardInput:
    if stated.categories is not None:
        return stated
    if stated.low is not None:
        return stated.model_copy(update={"steady": seen.steady})
    return seen.model_copy(update={"name": stated.name})
